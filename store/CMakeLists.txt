file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(store STATIC ${sources})
target_compile_definitions(store PRIVATE DAYFLY_PREFIX="${CMAKE_INSTALL_PREFIX}")
target_link_libraries(store PUBLIC policy snapshot sodium)
