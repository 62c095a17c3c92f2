# Builds the library `name` from the sources in that folder, except main.c and filter_list.c.
function(service_library name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c ${name}/*.S ${name}/e2b/*.c)
  list(FILTER sources EXCLUDE REGEX "/(main|filter_list)\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

service_library(wire base policy store sodium)
service_library(front wire http_parser jpeg z)
service_library(broker wire sandbox)
service_library(nomad broker)

dayfly_program(dayflyd bin main.c)
target_link_libraries(dayflyd PRIVATE nomad)

dayfly_program(dayfly-browse libexec/dayfly browse.c)
target_link_libraries(dayfly-browse PRIVATE broker)

file(GLOB assets openapi.yaml front/view/*)
set_source_files_properties(front/assets.S PROPERTIES OBJECT_DEPENDS "${assets}")
dayfly_filters(front_filter front/filter_list.c)
dayfly_program(dayfly-front libexec/dayfly front/main.c ${front_filter})
target_link_libraries(dayfly-front PRIVATE front)

file(GLOB sources CONFIGURE_DEPENDS nomad/sidecar/*.c)
dayfly_dynamic_program(dayfly-sidecar libexec/dayfly ${sources})
target_link_libraries(dayfly-sidecar PRIVATE wire jailer curl ssl crypto sodium)
foreach(job sandbox service)
  dayfly_file(nomad/${job}.nomad.hcl share/dayfly/nomad/${job}.nomad.hcl)
endforeach()
