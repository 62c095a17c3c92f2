# What the build needs of the system. One message names all that is missing or too old. No failure
# is cached, so configuring again finds what has been installed since. docs/install.md has the list.
include(CheckSymbolExists)
find_package(PkgConfig QUIET)

block()
  set(lacks "")

  macro(lack what purpose finding)
    string(APPEND lacks "  ${what}, for ${purpose}: ${finding}\n")
  endmacro()

  macro(need_compiler id name minimum)
    if(CMAKE_C_COMPILER_ID STREQUAL ${id} AND CMAKE_C_COMPILER_VERSION VERSION_LESS ${minimum})
      lack("${name} ${minimum} or later" "C17 and the hardening flags"
        "found ${CMAKE_C_COMPILER_VERSION}")
    endif()
  endmacro()

  # Distributions backport to these headers, so a symbol says more than a version.
  macro(need_symbol what header symbol purpose)
    check_symbol_exists(${symbol} ${header} HAVE_${symbol})
    if(NOT HAVE_${symbol})
      unset(HAVE_${symbol} CACHE)
      lack("${what}" "${purpose}" "found no ${symbol} in <${header}>")
    endif()
  endmacro()

  # A minimum of 0 takes any version.
  macro(need_module module minimum purpose)
    execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --modversion ${module}
      OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    string(REPLACE " 0 or later" "" what "${module} ${minimum} or later")
    if(version STREQUAL "")
      lack("${what}" "${purpose}" "not found by pkg-config")
    elseif(version VERSION_LESS ${minimum})
      lack("${what}" "${purpose}" "found ${version}")
    endif()
  endmacro()

  macro(need_archives)
    set(missing "")
    foreach(name ${ARGN})
      unset(archive)
      find_library(archive lib${name}.a PATHS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES} NO_CACHE)
      if(NOT archive)
        list(APPEND missing lib${name}.a)
      endif()
    endforeach()
    if(missing)
      list(JOIN missing ", " missing)
      lack("${missing}" "the static programs" "not found")
    endif()
  endmacro()

  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

  need_compiler(GNU gcc 10)
  need_compiler(Clang clang 11)
  need_symbol("the headers of Linux 6.1 or later" linux/userfaultfd.h USERFAULTFD_IOC_NEW
    "KVM and /dev/userfaultfd")
  need_symbol("glibc 2.35 or later" sys/mman.h MADV_POPULATE_WRITE
    "close_range and filling memory ahead of a guest")
  need_symbol("http-parser 2.9 or later" http_parser.h http_parser_set_max_header_size
    "the APIs and the gateway")

  if(PKG_CONFIG_FOUND)
    need_module(liburing        2.1    "restricting the disks' io_uring and its workers")
    need_module(jansson         2.14   "JSON keys that are given by length")
    need_module(libseccomp      2.5    "compiling the seccomp filters as binary trees")
    need_module(libsodium       1.0.14 "tokens, keys and encrypted transfers")
    need_module(libxxhash       0.8    "the stable form of XXH3, which snapshots store")
    need_module(libnl-route-3.0 0      "the sandboxes' links and routes")
    need_module(libcares        1.11   "the gateway's DNS servers and their ports")
    # An older libcurl has AWS SigV4, but leaves a session token out of the signature.
    need_module(libcurl         7.88   "signing requests to S3 with AWS SigV4")
    need_module(openssl         3.0    "TLS for secrets, and between the nodes of a cluster")
    need_module(zlib            0      "finding a secret in a compressed response")
    need_module(libzstd         0      "compressing transfers")
    need_module(expat           0      "reading the answers of S3")
    need_module(libjpeg         0      "the pictures of a browser")
    need_module(libarchive      3.2    "unpacking the trees that are sent to a guest")
    if(BUILD_TESTING)
      need_module(check         0      "the unit tests")
    endif()
  else()
    lack(pkg-config "finding the other libraries" "not found")
  endif()
  if(NOT DAYFLY_SANITIZE)
    need_archives(archive c cares crypto http_parser jansson jpeg nl-3 nl-route-3 sodium ssl uring
      xxhash z zstd)
  endif()

  if(lacks)
    message(FATAL_ERROR "This system lacks what Dayfly needs to build:\n${lacks}"
      "Debian 12 and later have all of it. docs/install.md names the packages.")
  endif()
endblock()
