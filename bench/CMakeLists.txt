# bench-floor is not position-independent and links none of Dayfly's libraries, so that it starts as
# fast as a program can.
add_executable(bench-floor floor.c)
if(NOT DAYFLY_SANITIZE)
  target_link_options(bench-floor PRIVATE -static)
endif()

add_executable(bench-spawner spawner.c)
dayfly_guest(bench-guest guest.S)
add_executable(bench-stopwatch stopwatch.c)
dayfly_guest(bench-init init.S)

function(bench_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE keeper sandbox)
  if(NOT DAYFLY_SANITIZE)
    target_link_options(${name} PRIVATE -static-pie)
  endif()
endfunction()

bench_program(bench-forker forker.c)
bench_program(bench-launcher launcher.c)

# This keeper is the benchmarks' control. Its first source file replaces the jail.
bench_program(unjailed-keeper no_jail.c ${PROJECT_SOURCE_DIR}/keeper/main.c)
