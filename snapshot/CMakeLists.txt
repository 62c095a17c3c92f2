add_library(snapshot STATIC
  changes.c chunks.c cpu_level.c deferred.c dense.c digest.c flatten.c huge_layer.c image.c layer.c
  mapping.c note.c stack.c state.c stream.c top_map.c working_set.c)
# So that users of libdayfly need not link xxHash.
target_compile_definitions(snapshot PRIVATE XXH_INLINE_ALL)
target_link_libraries(snapshot PUBLIC base xxhash)
