# Every build compiles the targets, so that they are linted and cannot rot. Only a build with
# DAYFLY_FUZZ links and runs them.
add_library(fuzz_support OBJECT fuzz.c no_paths.c script.c)

# Builds NAME_fuzz.c, linked to the libraries that follow. test_targets.py runs it.
function(fuzz_target name)
  add_library(${name}_fuzz_object OBJECT ${name}_fuzz.c)
  if(DAYFLY_FUZZ)
    add_executable(${name}_fuzz)
    target_link_libraries(${name}_fuzz PRIVATE ${name}_fuzz_object fuzz_support fakes ${ARGN})
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer
      LINKER:--wrap=path_open,--wrap=path_listen,--wrap=path_create
      LINKER:--wrap=path_open_output,--wrap=path_open_tap,--wrap=path_connect)
  endif()
endfunction()

fuzz_target(flag_parser base)

fuzz_target(chunks    snapshot)
fuzz_target(layer     snapshot)
fuzz_target(stream    snapshot)

fuzz_target(balloon   virtio)
fuzz_target(block     virtio)
fuzz_target(greeting  virtio)
fuzz_target(net       vmm)
fuzz_target(rng       virtio)
fuzz_target(vsock     virtio)

fuzz_target(jailer    jailer_program)

fuzz_target(conversation interceptor -Wl,--wrap=gateway_log)
fuzz_target(secret    policy)
fuzz_target(dns       gateway)
fuzz_target(hello     gateway)
fuzz_target(packets   gateway)
fuzz_target(policy    policy)
fuzz_target(proxy     policy)
fuzz_target(question  gateway)
fuzz_target(reply     gateway)
fuzz_target(requests  gateway)
fuzz_target(rules     policy)
foreach(name dns packets reply)
  target_include_directories(${name}_fuzz_object SYSTEM PRIVATE ${NETWORK_INCLUDE_DIRS})
endforeach()

set(fakes -Wl,--wrap=process_start,--wrap=process_detach,--wrap=process_reap
  -Wl,--wrap=files_write,--wrap=job_add)
function(fake stand_in)
  list(TRANSFORM ARGN REPLACE ".+" "-Wl,--wrap=\\0,--defsym=__wrap_\\0=${stand_in}")
  set(fakes ${fakes} ${ARGN} PARENT_SCOPE)
endfunction()
fake(fake_file_request files_put files_stat files_list files_remove files_remove_tree tree_send
  files_stat_detailed files_list_detailed files_get_sparse files_get_archive files_list_tree
  watch_folder watch_tree watchers_open watchers_open_tree disk_resolve disk_send_file survey_send)
fake(fake_success defaults_amend files_rename disk_send_digests apply_changes)
fake(fake_socket socket)
fake(fake_nothing sync group_kill group_close)
fuzz_target(agent     agent ${fakes})
fuzz_target(archive   agent)
fuzz_target(command   agent)
fuzz_target(tree      protocol)

fuzz_target(answer    sandbox)
fuzz_target(colours   colours)
fuzz_target(events    sandbox)
fuzz_target(keeper    keeper)

fuzz_target(api       vmm)
fuzz_target(config    vmm)
fuzz_target(flags     vmm)
fuzz_target(kernel    vmm)
fuzz_target(keyboard  vmm)
fuzz_target(mmds      vmm)
fuzz_target(state     vmm)

fuzz_target(image_settings sandbox)
fuzz_target(manifest  sandbox)
fuzz_target(recipe    sandbox)
fuzz_target(stored    sandbox)

fuzz_target(envelope  transfer)
fuzz_target(import    transfer)
fuzz_target(listing   transfer)
fuzz_target(location  sandbox)
fuzz_target(bundle    sandbox)

fuzz_target(cluster   nomad -Wl,--wrap=sidecar_ask,--wrap=usleep)
fuzz_target(front     front -Wl,--wrap=poll)
fuzz_target(connect   front)
fuzz_target(steps     front)
fuzz_target(upload    front)
fuzz_target(pixels    front)
fuzz_target(view_state front)
fuzz_target(request   broker)
