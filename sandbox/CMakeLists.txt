# The library, with its inner functions still visible to the command line, the keeper and tests.
add_library(sandbox STATIC
  agent.c api.c berth.c create.c egress.c egress_log.c events.c exec.c files.c hardware.c helper.c
  home.c inspect.c launch.c message.c nameless.c ports.c registry.c sandbox.c wishes.c
  snapshot/fork.c snapshot/hibernation.c snapshot/named.c snapshot/snapshot.c snapshot/stored.c
  template/bake.c template/build.c template/initrd.c template/lock.c template/plan.c
  template/prepare.c template/provision.c template/recipe.c template/rehearsal.c template/stamp.c
  template/store.c template/templates.c
  transfer/arrival.c transfer/courier.c transfer/departure.c transfer/holdings.c
  transfer/location.c transfer/parcel.c transfer/snapshots.c transfer/templates.c
  transfer/transfer.c)
target_compile_definitions(sandbox PRIVATE DAYFLY_PREFIX="${CMAKE_INSTALL_PREFIX}")
target_link_libraries(sandbox PUBLIC protocol policy jailer snapshot)

# What dayfly and dayflyd share.
add_library(cli STATIC cli/arguments.c cli/egress.c cli/output.c)
target_link_libraries(cli PUBLIC sandbox)

dayfly_program(dayfly bin
  cli/attach.c cli/browse.c cli/control.c cli/cp.c cli/create.c cli/doctor.c
  cli/exec.c cli/fork.c cli/main.c cli/port.c cli/report.c cli/run.c cli/screenshot.c
  cli/selftest.c cli/service.c cli/snapshot.c cli/template.c cli/transfer.c)
target_link_libraries(dayfly PRIVATE cli keys front_process net)

add_library(keeper STATIC
  keeper/capture.c keeper/confinement.c keeper/control.c keeper/egress.c keeper/flattening.c
  keeper/job.c keeper/keeper.c keeper/links.c keeper/logs.c keeper/ports.c keeper/vmm.c
  keeper/vmm_client.c)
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
