add_library(jailer STATIC
  accounting.c cgroup.c confine.c delegation.c empty_network.c jail.c oom.c shortage.c)
target_link_libraries(jailer PUBLIC base)

add_library(jailer_program STATIC
  program/launch.c program/options.c program/placement.c program/root.c)
target_link_libraries(jailer_program PUBLIC jailer)

dayfly_program(dayfly-jailer bin program/main.c)
target_link_libraries(dayfly-jailer PRIVATE jailer_program)
