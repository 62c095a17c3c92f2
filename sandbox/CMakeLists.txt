# The library, with its inner functions still visible to the command line, the keeper and tests.
file(GLOB sources CONFIGURE_DEPENDS *.c snapshot/*.c template/*.c transfer/*.c)
add_library(sandbox STATIC ${sources})
target_compile_definitions(sandbox PRIVATE DAYFLY_PREFIX="${CMAKE_INSTALL_PREFIX}")
target_link_libraries(sandbox PUBLIC protocol policy jailer snapshot)

# What dayfly and dayflyd share.
set(shared cli/arguments.c cli/colours.c cli/egress.c cli/output.c)
add_library(cli STATIC ${shared})
target_link_libraries(cli PUBLIC sandbox)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/*.c)
list(REMOVE_ITEM sources ${shared})
dayfly_program(dayfly bin ${sources})
target_link_libraries(dayfly PRIVATE cli keys front_process net)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} keeper/*.c)
list(REMOVE_ITEM sources keeper/main.c)
add_library(keeper STATIC ${sources})
target_link_libraries(keeper PUBLIC sandbox net)

dayfly_program(dayfly-keeper libexec/dayfly keeper/main.c)
target_link_libraries(dayfly-keeper PRIVATE keeper)

# Both forms of libdayfly are made of one object, in which only the public names are global.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/libdayfly.o)
add_custom_command(OUTPUT ${whole}
  COMMAND ${CMAKE_LINKER} -r -o ${whole} --whole-archive $<TARGET_FILE:sandbox> --no-whole-archive
    $<TARGET_FILE:protocol> $<TARGET_FILE:policy> $<TARGET_FILE:jailer> $<TARGET_FILE:snapshot>
    $<TARGET_FILE:base>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${whole}
  DEPENDS sandbox protocol policy jailer snapshot base)
add_custom_target(libdayfly-object DEPENDS ${whole})

foreach(kind SHARED STATIC)
  string(TOLOWER libdayfly-${kind} name)
  add_library(${name} ${kind} ${whole})
  add_dependencies(${name} libdayfly-object)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME dayfly LINKER_LANGUAGE C
    VERSION ${PROJECT_VERSION} SOVERSION 0
    LIBRARY_OUTPUT_DIRECTORY ${STAGE}/lib ARCHIVE_OUTPUT_DIRECTORY ${STAGE}/lib)
  target_include_directories(${name} INTERFACE ${STAGE}/include)
  target_link_libraries(${name} PRIVATE jansson)
  install(TARGETS ${name} DESTINATION lib)
endforeach()
dayfly_file(dayfly.h include/dayfly.h)
foreach(job sandbox service)
  dayfly_file(cluster/${job}.nomad.hcl share/dayfly/nomad/${job}.nomad.hcl)
endforeach()

add_subdirectory(example)
add_subdirectory(service)
add_subdirectory(transfer)
