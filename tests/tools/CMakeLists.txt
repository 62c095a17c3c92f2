add_executable(saboteur saboteur.c)
target_link_libraries(saboteur PRIVATE base seccomp)

# It runs in a root that has no libraries, so it is static and never sanitized.
add_executable(jailed jailed.c)
set_target_properties(jailed PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS -static)

add_executable(stand-in stand_in.c)
target_link_libraries(stand-in PRIVATE net)
if(NOT DAYFLY_SANITIZE)
  target_link_options(stand-in PRIVATE -static-pie)
endif()

add_executable(operations operations.c)
target_link_libraries(operations PRIVATE wire)
