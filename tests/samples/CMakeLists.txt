# Git would fill a snapshot's holes, so each is kept as an archive.
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/snapshot-1.tar.xz)
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/state-2.tar.xz)
file(COPY key-1 map-1 state-3 template-1 DESTINATION .)
