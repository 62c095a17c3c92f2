add_executable(library_test library_test.c)
target_link_libraries(library_test PRIVATE libdayfly-static)
