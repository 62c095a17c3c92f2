pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

# Stand-ins for the guest and for files. They do without Check, so the fuzz targets use them too.
add_library(fakes STATIC
  fakes/driver.c fakes/files.c fakes/frames.c fakes/kernels.c fakes/pictures.c
  fakes/vsock_guest.c)
target_link_libraries(fakes PUBLIC virtio jpeg)

add_library(test_runner STATIC test.c)
target_link_libraries(test_runner PUBLIC fakes PkgConfig::CHECK)

# Builds NAME_test.c, linked to the libraries that follow, as the test unit.NAME.
function(unit_suite name)
  add_executable(${name}_test ${name}_test.c)
  target_link_libraries(${name}_test PRIVATE test_runner ${ARGN})
  add_test(NAME unit.${name} COMMAND ${name}_test)
  set_tests_properties(unit.${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

unit_suite(bitmap         base)
unit_suite(json           base)
unit_suite(loop           base)
unit_suite(relay          base)
unit_suite(socket         base)
unit_suite(text           base)

unit_suite(changes        snapshot)
unit_suite(digest         snapshot)
unit_suite(layer          snapshot)
unit_suite(stack          snapshot)
unit_suite(state          snapshot)
unit_suite(stream         snapshot)

unit_suite(balloon        virtio)
unit_suite(block          virtio)
unit_suite(engine         virtio)
unit_suite(limiter        virtio)
unit_suite(memory         virtio)
unit_suite(mmio           virtio)
unit_suite(net            virtio)
unit_suite(queue          virtio)
unit_suite(rng            virtio)
unit_suite(vsock_connect  virtio)
unit_suite(vsock_restore  virtio)
unit_suite(vsock_stream   virtio)

unit_suite(cgroup         jailer)
unit_suite(jailer_options jailer_program)
unit_suite(placement      jailer_program)

unit_suite(flows          gateway)
target_link_options(flows_test PRIVATE
  LINKER:--wrap=connect,--wrap=getsockopt,--wrap=gateway_judge,--wrap=resolver_ask)
unit_suite(ceiling        policy)
unit_suite(hello          gateway)
unit_suite(policy         policy)
unit_suite(proxy          policy)
unit_suite(question       gateway)
unit_suite(rule           policy)

unit_suite(channel        protocol)
unit_suite(command        agent)
unit_suite(tree           protocol)

unit_suite(acpi           vmm)
unit_suite(command_line   vmm)
unit_suite(config         vmm)
unit_suite(cpuid          vmm)
unit_suite(filters        vmm gateway)
unit_suite(http           vmm)
unit_suite(kernel         vmm)
unit_suite(keyboard       vmm)
unit_suite(mmds_service   vmm)
unit_suite(mmds_tcp       vmm)
unit_suite(mp_table       vmm)
unit_suite(serial         vmm)

unit_suite(nameless       sandbox)
unit_suite(recipe         sandbox)
unit_suite(pixels         front)
unit_suite(preview        front)
unit_suite(utf8           service_link)
unit_suite(samples        keys)
target_compile_definitions(samples_test PRIVATE SAMPLES="${PROJECT_BINARY_DIR}/tests/samples")
