# The library, with its inner functions still visible to the tests and the benchmarks.
file(GLOB sources CONFIGURE_DEPENDS *.c changes/*.c template/*.c transfer/*.c)
add_library(sandbox STATIC ${sources})
set(parts keeper_protocol bundle store protocol policy jailer snapshot base)
target_link_libraries(sandbox PUBLIC ${parts})
target_compile_definitions(sandbox PRIVATE XXH_INLINE_ALL)

# Both forms of libdayfly are made of one object, in which only the public names are global.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/libdayfly.o)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
add_custom_command(OUTPUT ${whole}
  COMMAND ${CMAKE_LINKER} -r -o ${whole} --whole-archive $<TARGET_FILE:sandbox> --no-whole-archive
    --start-group ${archives} --end-group
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${whole}
  DEPENDS sandbox ${parts})
add_custom_target(libdayfly-object DEPENDS ${whole})

foreach(kind SHARED STATIC)
  string(TOLOWER libdayfly-${kind} name)
  add_library(${name} ${kind} ${whole})
  add_dependencies(${name} libdayfly-object)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME dayfly LINKER_LANGUAGE C
    VERSION ${PROJECT_VERSION} SOVERSION 0
    LIBRARY_OUTPUT_DIRECTORY ${STAGE}/lib ARCHIVE_OUTPUT_DIRECTORY ${STAGE}/lib)
  target_include_directories(${name} INTERFACE ${STAGE}/include)
  target_link_libraries(${name} PRIVATE jansson sodium)
  install(TARGETS ${name} DESTINATION lib)
endforeach()
dayfly_file(dayfly.h include/dayfly.h)

add_subdirectory(example)
