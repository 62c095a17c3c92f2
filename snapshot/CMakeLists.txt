add_library(snapshot STATIC image.c layer.c stack.c state.c)
target_link_libraries(snapshot PUBLIC base xxhash)
