cmake_minimum_required(VERSION 3.25)
project(dayfly VERSION 0.1.0 DESCRIPTION "Linux microVMs for code that nobody reviewed"
  LANGUAGES C ASM)

option(BUILD_TESTING "Also build the tests and the benchmarks" OFF)
option(DAYFLY_WERROR "Treat warnings as errors" OFF)
option(DAYFLY_FUZZ "With clang and a sanitizer: build the fuzz targets" OFF)
option(DAYFLY_COVERAGE "With clang and a sanitizer: count the lines that run" OFF)
set(DAYFLY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "Dayfly runs only on x86-64 Linux")
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE DAYFLY_VERSION="${PROJECT_VERSION}")
add_compile_definitions(FIRECRACKER_VERSION="1.16.1")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-missing-field-initializers
  -fstack-protector-strong -fstack-clash-protection -ffunction-sections -fdata-sections
  $<$<BOOL:${DAYFLY_WERROR}>:-Werror>)
# Logs can name their source file.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# A bake records the build ids of the VMM and the agent that made it.
add_link_options(LINKER:--build-id,--gc-sections,-z,relro,-z,now,-z,noexecstack)

if(DAYFLY_SANITIZE)
  add_compile_options(-fsanitize=${DAYFLY_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${DAYFLY_SANITIZE})
  if(DAYFLY_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
  endif()
  if(DAYFLY_COVERAGE)
    # The counters live in their file, since most of the programs end by SIGKILL.
    add_compile_options(-fprofile-instr-generate=/tmp/dayfly-reports/%m%c.profraw -fcoverage-mapping
      "SHELL:-mllvm -runtime-counter-relocation")
    add_link_options(-fprofile-instr-generate)
  endif()
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

include(requirements.cmake)

# The build lays its programs out as an installation does, so they find each other in both.
set(STAGE ${PROJECT_BINARY_DIR}/stage)

function(dayfly_dynamic_program name folder)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${STAGE}/${folder})
  install(TARGETS ${name} DESTINATION ${folder})
endfunction()

# Most are static, which takes a third off their start. Sanitizers need dynamic linking.
function(dayfly_program name folder)
  dayfly_dynamic_program(${name} ${folder} ${ARGN})
  if(NOT DAYFLY_SANITIZE)
    target_link_options(${name} PRIVATE -static-pie)
  endif()
endfunction()

set(EXECUTABLE OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
function(dayfly_file source destination)
  configure_file(${source} ${STAGE}/${destination} COPYONLY)
  cmake_path(GET destination PARENT_PATH folder)
  install(FILES ${STAGE}/${destination} DESTINATION ${folder} ${ARGN})
endfunction()

add_subdirectory(base)
add_subdirectory(snapshot)
add_subdirectory(virtio)
add_subdirectory(vmm)
add_subdirectory(guest)
add_subdirectory(jailer)
add_subdirectory(net)
add_subdirectory(store)
add_subdirectory(keeper)
add_subdirectory(transfer)
add_subdirectory(sandbox)
add_subdirectory(cli)
add_subdirectory(service)
add_subdirectory(packaging)

if(BUILD_TESTING)
  add_subdirectory(tests/samples)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/native)
  add_subdirectory(tests/firecracker)
  add_subdirectory(tests/guest)
  add_subdirectory(tests/cluster/store)
  add_subdirectory(tools/rig)
  add_subdirectory(tests/tools)
  add_subdirectory(tests/instrumented)
  add_subdirectory(bench)
endif()
