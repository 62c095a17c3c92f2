# An older libcurl leaves a session token out of the signature.
pkg_check_modules(TRANSFER REQUIRED libcurl>=7.88 libcrypto libzstd)

add_library(transfer STATIC
  program/cargo.c program/codec.c program/folder.c program/job.c program/objects.c program/s3.c
  program/stream.c)
target_link_libraries(transfer PUBLIC sandbox curl crypto zstd)

dayfly_dynamic_program(dayfly-transfer libexec/dayfly program/main.c)
target_link_libraries(dayfly-transfer PRIVATE transfer)
