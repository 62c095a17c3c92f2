# What the library needs to talk to a keeper, and to clean up after one.
set(shared protocol.c sweep.c vsock.c)
add_library(keeper_protocol STATIC ${shared})
target_link_libraries(keeper_protocol PUBLIC store jailer protocol)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources main.c ${shared})
add_library(keeper STATIC ${sources})
target_link_libraries(keeper PUBLIC keeper_protocol net)

dayfly_program(dayfly-keeper libexec/dayfly main.c)
target_link_libraries(dayfly-keeper PRIVATE keeper)
