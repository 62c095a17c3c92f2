file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources main.c)
add_library(keeper STATIC ${sources})
target_link_libraries(keeper PUBLIC sandbox net)

dayfly_program(dayfly-keeper libexec/dayfly main.c)
target_link_libraries(dayfly-keeper PRIVATE keeper)
