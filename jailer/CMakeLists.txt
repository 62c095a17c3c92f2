add_library(jailer STATIC cgroup.c confine.c delegation.c jail.c)
target_link_libraries(jailer PUBLIC base)
