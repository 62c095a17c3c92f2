# Every build compiles it, so that it is linted.
set(REPORTS /tmp/dayfly-reports)
add_library(open_jail OBJECT open_jail.c)
target_compile_definitions(open_jail PRIVATE DAYFLY_REPORTS="${REPORTS}")
target_compile_options(open_jail PRIVATE -fvisibility=default -fno-sanitize=all)

if(DAYFLY_SANITIZE)
  foreach(program dayfly dayflyd dayfly-front dayfly-gateway dayfly-interceptor dayfly-keeper
      dayfly-vmm)
    target_link_libraries(${program} PRIVATE open_jail)
    target_link_options(${program} PRIVATE
      LINKER:--wrap=confine_root,--wrap=seccomp_confine,--wrap=setrlimit)
  endforeach()
endif()
