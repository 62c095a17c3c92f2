dayfly_filters(vmm_filters filter_lists.c)
add_library(vmm STATIC ${vmm_filters}
  config.c console.c devices.c exits.c machine.c paths.c serial.c snapshot.c stacks.c tracker.c
  vcpus.c view.c vm.c
  api/http.c api/routes.c api/snapshots.c
  x86/acpi.c x86/aml.c x86/boot.c x86/cpu_state.c x86/cpuid.c x86/kernel.c x86/kvmclock.c
  x86/msr.c)
target_link_libraries(vmm PUBLIC virtio http_parser)

dayfly_program(dayfly-vmm bin main.c)
target_link_libraries(dayfly-vmm PRIVATE vmm)
