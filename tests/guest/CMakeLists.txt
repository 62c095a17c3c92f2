add_executable(library_test library_test.c)
target_link_libraries(library_test PRIVATE libdayfly-static)

# It runs in a guest that has no libraries, so it is static and never sanitized.
add_executable(vector_writer vector_writer.c)
set_target_properties(vector_writer PROPERTIES
  COMPILE_OPTIONS "-Wall;-Wextra;-mgeneral-regs-only" LINK_OPTIONS -static)
