# Both ends of the agent's protocol.
add_library(protocol STATIC
  attributes.c channel.c destination.c links.c strings.c tree_receive.c tree_send.c)
target_link_libraries(protocol PUBLIC base)

add_library(agent STATIC
  agent/account.c agent/boot.c agent/command.c agent/connections.c agent/defaults.c agent/files.c
  agent/group.c agent/hook.c agent/hosts.c agent/interfaces.c agent/modules.c agent/oom.c
  agent/process.c agent/reaper.c agent/server.c agent/session.c agent/tunnel.c agent/wake.c)
target_link_libraries(agent PUBLIC protocol)

dayfly_program(dayfly-init libexec/dayfly agent/main.c)
target_link_libraries(dayfly-init PRIVATE agent)

dayfly_program(dayfly-probe libexec/dayfly probe/main.c probe/vectors.c)
target_link_libraries(dayfly-probe PRIVATE base)

foreach(script build-dockerfile build-image fetch-packages find-logins import-image resize-image
    tether unpack-image)
  dayfly_file(${script} libexec/dayfly/dayfly-${script} PERMISSIONS ${EXECUTABLE})
endforeach()
foreach(part confine.sh debian.sh image.sh install-npm.sh install-pip.sh)
  dayfly_file(${part} libexec/dayfly/${part})
endforeach()

dayfly_file(templates/apt-wrapper share/dayfly/templates/apt-wrapper PERMISSIONS ${EXECUTABLE})

dayfly_program(dayfly-screenshot share/dayfly/templates/browser screenshot.c)
target_link_libraries(dayfly-screenshot PRIVATE base)
foreach(script for-puppeteer install)
  dayfly_file(templates/browser/${script} share/dayfly/templates/browser/${script}
    PERMISSIONS ${EXECUTABLE})
endforeach()
foreach(module cdp chromium inputs reseed screenshot service view viewer wake warm_up)
  dayfly_file(templates/browser/${module}.py share/dayfly/templates/browser/${module}.py)
endforeach()

foreach(script compose-plugin start)
  dayfly_file(templates/docker/${script} share/dayfly/templates/docker/${script}
    PERMISSIONS ${EXECUTABLE})
endforeach()

foreach(recipe base agent browser docker dayfly-builder)
  dayfly_file(templates/${recipe}.recipe share/dayfly/templates/${recipe}.recipe)
endforeach()
