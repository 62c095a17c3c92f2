set(shared arguments.c colours.c egress.c output.c)
add_library(cli STATIC ${shared})
target_link_libraries(cli PUBLIC sandbox)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources ${shared})
dayfly_program(dayfly bin ${sources} ../service/browse.c)
target_link_libraries(dayfly PRIVATE cli broker net)
