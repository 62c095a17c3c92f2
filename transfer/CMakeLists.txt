# What the library and the program both read.
add_library(bundle STATIC bundle.c key_file.c)
target_link_libraries(bundle PUBLIC store)

add_library(transfer STATIC
  catalog.c cipher.c codec.c credentials.c envelope.c folder.c garbage.c lease.c listing.c
  objects.c payload.c prune.c references.c s3.c session.c stream.c)
target_link_libraries(transfer PUBLIC bundle jailer curl crypto sodium zstd expat)

dayfly_dynamic_program(dayfly-transfer libexec/dayfly main.c)
target_link_libraries(dayfly-transfer PRIVATE transfer)
dayfly_file(credentials.py libexec/dayfly/dayfly-credentials PERMISSIONS ${EXECUTABLE})
