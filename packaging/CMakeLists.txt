# What an installation has besides the programs and the library, and the Debian package.
include(CMakePackageConfigHelpers)

function(generated_file template destination)
  configure_file(${template} generated/${template} @ONLY)
  dayfly_file(${CMAKE_CURRENT_BINARY_DIR}/generated/${template} ${destination})
endfunction()

generated_file(dayfly.pc.in lib/pkgconfig/dayfly.pc)
generated_file(dayfly-config.cmake.in lib/cmake/dayfly/dayfly-config.cmake)
write_basic_package_version_file(version.cmake COMPATIBILITY AnyNewerVersion)
dayfly_file(${CMAKE_CURRENT_BINARY_DIR}/version.cmake lib/cmake/dayfly/dayfly-config-version.cmake)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completion/candidates.sh)
file(READ completion/candidates.sh CANDIDATES)
generated_file(completion/bash.in share/bash-completion/completions/dayfly)
# Debian's zsh looks in the first under /usr, and in the second under /usr/local.
if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
  generated_file(completion/zsh.in share/zsh/vendor-completions/_dayfly)
else()
  generated_file(completion/zsh.in share/zsh/site-functions/_dayfly)
endif()

dayfly_file(dayflyd.service lib/systemd/system/dayflyd.service)
dayfly_file(dayfly-shutdown.service lib/systemd/system/dayfly-shutdown.service)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/sandbox/example
  DESTINATION share/doc/dayfly PATTERN CMakeLists.txt EXCLUDE)
set(pages README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md)
list(TRANSFORM pages PREPEND ${PROJECT_SOURCE_DIR}/)
install(FILES ${pages} NOTICE DESTINATION share/doc/dayfly)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/dayfly RENAME copyright)

# The terms of the libraries in NOTICE. The last two packages are Debian's and Ubuntu's name for one.
set(licenses share/doc/dayfly/licenses)
install(FILES /usr/share/common-licenses/LGPL-2.1 DESTINATION ${licenses} OPTIONAL)
foreach(package libc6 libnl-3 libc-ares libhttp-parser libjansson liburing libsodium libxxhash
    libarchive libssl zlib1g libjpeg62-turbo libjpeg-turbo8)
  set(terms /usr/share/doc/${package}-dev/copyright)
  if(EXISTS ${terms})
    file(REAL_PATH ${terms} terms)
    install(FILES ${terms} DESTINATION ${licenses} RENAME ${package})
  endif()
endforeach()

function(manual_page name section source)
  set(folder share/man/man${section})
  set(page ${STAGE}/${folder}/${name}.${section})
  file(MAKE_DIRECTORY ${STAGE}/${folder})
  add_custom_command(OUTPUT ${page}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-manual ${page} ${PROJECT_VERSION} ${source}
    DEPENDS make-manual ${source})
  add_custom_target(${name}-manual ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${folder})
endfunction()

manual_page(dayfly        1 $<TARGET_FILE:dayfly>)
manual_page(dayfly-vmm    1 $<TARGET_FILE:dayfly-vmm>)
manual_page(libdayfly     3 ${PROJECT_SOURCE_DIR}/sandbox/dayfly.h)
manual_page(dayflyd       8 $<TARGET_FILE:dayflyd>)
manual_page(dayfly-jailer 8 $<TARGET_FILE:dayfly-jailer>)
# "dayfly serve --help" and "dayfly browse --help" run those.
add_dependencies(dayfly-manual dayflyd dayfly-browse)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_PACKAGE_CONTACT "The Dayfly project")
set(CPACK_PACKAGE_DESCRIPTION "Restored from a snapshot in milliseconds, jailed, behind its own
egress policy, forkable while it runs, then thrown away.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# To build templates: from Debian's packages, and from images and downloads.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "mmdebstrap, debian-archive-keyring, ca-certificates, e2fsprogs, kmod, cpio, xz-utils, zstd")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3-pip, npm, python3-botocore")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "umoci, jq, skopeo, libjansson-dev, libsodium-dev")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  ${CMAKE_CURRENT_SOURCE_DIR}/debian/postinst ${CMAKE_CURRENT_SOURCE_DIR}/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
