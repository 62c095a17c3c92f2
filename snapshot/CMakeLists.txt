add_library(snapshot STATIC
  changes.c digest.c flatten.c image.c layer.c mapping.c stack.c state.c stream.c)
target_link_libraries(snapshot PUBLIC base xxhash)
