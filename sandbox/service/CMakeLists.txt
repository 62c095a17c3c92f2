add_library(service_link STATIC fault.c link.c utf8.c)
target_link_libraries(service_link PUBLIC base)

add_library(keys STATIC keys.c)
target_link_libraries(keys PUBLIC sandbox sodium)

add_library(front_process STATIC front_process.c listener.c)
target_link_libraries(front_process PUBLIC sandbox service_link)

file(GLOB sources CONFIGURE_DEPENDS broker/*.c cluster/*.c)
add_library(broker STATIC ${sources})
target_link_libraries(broker PUBLIC keys front_process)

dayfly_program(dayflyd bin main.c)
target_link_libraries(dayflyd PRIVATE broker cli)

add_library(front STATIC
  front/api.c front/assets.S front/browser.c front/client.c front/exchange.c front/keep_alive.c
  front/message.c front/output.c front/pixels.c front/preview.c front/proxy.c front/replies.c)
target_link_libraries(front PUBLIC service_link http_parser jpeg)
file(GLOB assets openapi.yaml front/view/*)
set_source_files_properties(front/assets.S PROPERTIES OBJECT_DEPENDS "${assets}")

dayfly_filters(front_filter front/filter_list.c)
dayfly_program(dayfly-front libexec/dayfly front/main.c ${front_filter})
target_link_libraries(dayfly-front PRIVATE front)

dayfly_dynamic_program(dayfly-envoy libexec/dayfly
  envoy/joining.c envoy/main.c envoy/nomad.c envoy/tls.c)
target_link_libraries(dayfly-envoy PRIVATE front_process curl ssl crypto sodium)
