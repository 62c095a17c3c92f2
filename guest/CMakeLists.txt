# Both ends of the agent's protocol.
add_library(protocol STATIC
  attributes.c channel.c destination.c links.c strings.c tree_receive.c tree_send.c)
target_link_libraries(protocol PUBLIC base)

file(GLOB sources CONFIGURE_DEPENDS agent/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(agent STATIC ${sources})
target_link_libraries(agent PUBLIC protocol archive)
target_compile_definitions(agent PRIVATE XXH_INLINE_ALL)

dayfly_program(dayfly-init libexec/dayfly agent/main.c)
target_link_libraries(dayfly-init PRIVATE agent)

dayfly_program(dayfly-probe libexec/dayfly probe/main.c probe/vectors.c)
target_link_libraries(dayfly-probe PRIVATE base)

foreach(script build-dockerfile build-image fetch-packages find-logins import-image resize-image
    tether unpack-image)
  dayfly_file(${script} libexec/dayfly/dayfly-${script} PERMISSIONS ${EXECUTABLE})
endforeach()
foreach(part confine.sh debian.sh image.sh install-npm.sh install-pip.sh trust.sh)
  dayfly_file(${part} libexec/dayfly/${part})
endforeach()

foreach(script add-user apt-wrapper)
  dayfly_file(templates/${script} share/dayfly/templates/${script} PERMISSIONS ${EXECUTABLE})
endforeach()

dayfly_program(dayfly-screenshot share/dayfly/templates/browser screenshot.c)
target_link_libraries(dayfly-screenshot PRIVATE base)
foreach(script for-puppeteer install)
  dayfly_file(templates/browser/${script} share/dayfly/templates/browser/${script}
    PERMISSIONS ${EXECUTABLE})
endforeach()
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  templates/browser/*.py templates/browser/*.js)
foreach(module ${modules})
  dayfly_file(${module} share/dayfly/${module})
endforeach()

foreach(script compose-plugin start)
  dayfly_file(templates/docker/${script} share/dayfly/templates/docker/${script}
    PERMISSIONS ${EXECUTABLE})
endforeach()

dayfly_file(templates/code-interpreter/start share/dayfly/templates/code-interpreter/start
  PERMISSIONS ${EXECUTABLE})
foreach(module cell contexts inside kernel service wire)
  dayfly_file(templates/code-interpreter/${module}.py
    share/dayfly/templates/code-interpreter/${module}.py)
endforeach()

foreach(recipe base agent browser code-interpreter docker dayfly-builder)
  dayfly_file(templates/${recipe}.recipe share/dayfly/templates/${recipe}.recipe)
endforeach()
