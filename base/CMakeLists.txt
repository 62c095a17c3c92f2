add_library(base STATIC
  bitmap.c clone.c document.c error.c file.c flags.c folder.c io.c json.c lines.c log.c loop.c
  message.c pagemap.c relay.c seccomp.c socket.c spawn.c tap.c text.c utf8.c verb.c)
target_link_libraries(base PUBLIC jansson)

add_library(filter_compiler OBJECT filter_compiler.c)
target_link_libraries(filter_compiler PUBLIC seccomp)

# Sets `name` to a generated C file that holds the seccomp filters of `list`.
function(dayfly_filters name list)
  add_executable(compile_${name} ${list})
  target_link_libraries(compile_${name} PRIVATE filter_compiler)
  add_custom_command(OUTPUT ${name}.c COMMAND compile_${name} ${name}.c DEPENDS compile_${name})
  set(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c PARENT_SCOPE)
endfunction()
