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

# Each tools/NAME.c lets the Python tests hold one layer against another implementation.
file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tool_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
endforeach()
