upwell_require(TEST cmocka libcmocka-dev)

file(GLOB support_sources CONFIGURE_DEPENDS c/support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC c)
target_link_libraries(test_support PUBLIC engine ${TEST_LIBRARIES})

# Each c/test_NAME.c is a program. Those whose name ends in _threads also run under TSan.
add_custom_target(thread_tests)
file(GLOB test_sources CONFIGURE_DEPENDS c/test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  if(name MATCHES "_threads$")
    add_dependencies(thread_tests ${name})
  endif()
endforeach()

# Each soak/soak_NAME.c is a long run, which makes its table in the current directory.
add_library(soak_support STATIC soak/articles.c soak/gauges.c)
target_link_libraries(soak_support PUBLIC test_support)
foreach(name soak_large_table soak_overwrites)
  add_executable(${name} soak/${name}.c)
  target_link_libraries(${name} PRIVATE soak_support)
endforeach()

# Each tools/NAME.c lets the Python tests hold one layer against another implementation.
file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tool_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
endforeach()

# Each fuzz/fuzz_NAME.c is a libFuzzer target. Other builds only check that it compiles.
# fuzz_cli_* take the command line's code, which brings the library with it.
add_custom_target(fuzzers)
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  if(UPWELL_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  if(name MATCHES "^fuzz_cli_")
    target_link_libraries(${name} PRIVATE cli)
  else()
    target_link_libraries(${name} PRIVATE test_support)
  endif()
  add_dependencies(fuzzers ${name})
endforeach()

# The install test builds this against the installed files. Here it meets the warnings and linters.
add_library(consumer OBJECT install/consumer.c)
target_include_directories(consumer PRIVATE ${PROJECT_SOURCE_DIR}/include)
