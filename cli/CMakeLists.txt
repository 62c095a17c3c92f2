add_library(colours STATIC colours.c)
target_link_libraries(colours PUBLIC base)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources colours.c)
dayfly_program(dayfly bin ${sources})
target_link_libraries(dayfly PRIVATE colours sandbox net)
