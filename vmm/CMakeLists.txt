dayfly_filters(vmm_filters filter_lists.c)
add_library(vmm STATIC ${vmm_filters}
  claims.c command_line.c config.c config_change.c config_report.c console.c devices.c
  exits.c fetcher.c huge_pages.c keyboard.c logger.c machine.c metrics.c metrics_report.c mirrors.c options.c pager.c pages.c
  paths.c prefault.c process.c restore.c save.c serial.c setup.c shadow.c stacks.c targets.c tracker.c vcpus.c vm.c
  api/description.c api/http.c api/instance.c api/live.c api/routes.c api/snapshots.c
  mmds/frames.c mmds/host.c mmds/service.c mmds/store.c mmds/tcp.c mmds/token.c
  x86/acpi.c x86/aml.c x86/baseline.c x86/boot.c x86/cpu_state.c x86/cpuid.c x86/cpuid_fit.c
  x86/fit_proof.c x86/kernel.c x86/kvmclock.c x86/mp_table.c x86/msr.c)
target_link_libraries(vmm PUBLIC virtio http_parser sodium)

dayfly_program(dayfly-vmm bin main.c)
target_link_libraries(dayfly-vmm PRIVATE vmm)
