# Not position-independent, and with no library of ours: it starts as fast as a program can.
add_executable(bench-floor floor.c)
if(NOT DAYFLY_SANITIZE)
  target_link_options(bench-floor PRIVATE -static)
endif()

add_executable(bench-spawner spawner.c)
dayfly_guest(bench-guest guest.S)
add_executable(bench-stopwatch stopwatch.c)
add_executable(bench-forker forker.c)
target_link_libraries(bench-forker PRIVATE sandbox)
if(NOT DAYFLY_SANITIZE)
  target_link_options(bench-forker PRIVATE -static-pie)
endif()

# A keeper in which `source` takes the place of one of its parts.
function(control_keeper name source)
  add_executable(${name}-keeper ${source} ${PROJECT_SOURCE_DIR}/sandbox/keeper/main.c)
  target_link_libraries(${name}-keeper PRIVATE keeper)
  if(NOT DAYFLY_SANITIZE)
    target_link_options(${name}-keeper PRIVATE -static-pie)
  endif()
endfunction()

control_keeper(unjailed no_jail.c)
control_keeper(offline no_network.c)
