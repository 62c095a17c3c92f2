add_library(transfer STATIC
  program/cargo.c program/catalog.c program/cipher.c program/codec.c program/credentials.c
  program/envelope.c program/folder.c program/garbage.c program/job.c program/lease.c
  program/listing.c program/objects.c program/prune.c program/references.c program/s3.c
  program/stream.c)
target_link_libraries(transfer PUBLIC sandbox curl crypto sodium zstd expat)

dayfly_dynamic_program(dayfly-transfer libexec/dayfly program/main.c)
target_link_libraries(dayfly-transfer PRIVATE transfer)
dayfly_file(credentials.py libexec/dayfly/dayfly-credentials PERMISSIONS ${EXECUTABLE})
