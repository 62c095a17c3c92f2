add_executable(saboteur saboteur.c)
target_link_libraries(saboteur PRIVATE base seccomp)
