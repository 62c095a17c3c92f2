# Not position-independent, and with no library of ours: it starts as fast as a program can.
add_executable(bench-floor floor.c)
if(NOT DAYFLY_SANITIZE)
  target_link_options(bench-floor PRIVATE -static)
endif()

add_executable(bench-spawner spawner.c)
dayfly_guest(bench-guest guest.S)
add_executable(bench-stopwatch stopwatch.c)

add_executable(unjailed-keeper no_jail.c ${PROJECT_SOURCE_DIR}/sandbox/keeper/main.c)
target_link_libraries(unjailed-keeper PRIVATE keeper)
if(NOT DAYFLY_SANITIZE)
  target_link_options(unjailed-keeper PRIVATE -static-pie)
endif()
