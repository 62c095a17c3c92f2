add_library(base STATIC bitmap.c error.c file.c folder.c io.c json.c log.c loop.c seccomp.c socket.c text.c)
target_link_libraries(base PUBLIC jansson)
