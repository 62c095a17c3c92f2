add_library(jailer STATIC cgroup.c delegation.c jail.c)
target_link_libraries(jailer PUBLIC base)
