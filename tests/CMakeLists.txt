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

# The calls that c/support/scheduler.c stands in for.
set(scheduled pthread_create pthread_join pthread_rwlock_timedrdlock pthread_mutex_lock
    pthread_mutex_timedlock pthread_mutex_unlock pthread_rwlock_rdlock pthread_rwlock_wrlock
    pthread_rwlock_unlock pthread_cond_wait pthread_cond_timedwait pthread_cond_signal
    pthread_cond_broadcast clock_gettime)
list(TRANSFORM scheduled PREPEND LINKER:--wrap=)
foreach(name test_model test_races)
  target_link_options(${name} PRIVATE ${scheduled})
endforeach()

target_link_options(test_store_syncs PRIVATE LINKER:--wrap=fsync LINKER:--wrap=fdatasync)

# Each mutants/NAME.sed breaks the source file that its first line names. mutant_NAME is the
# simulator with that broken copy linked ahead of the engine.
add_custom_target(mutants)
add_library(simulator OBJECT EXCLUDE_FROM_ALL c/test_model.c)
target_link_libraries(simulator PUBLIC test_support)
target_link_options(simulator PUBLIC ${scheduled})
file(GLOB mutations CONFIGURE_DEPENDS mutants/*.sed)
foreach(mutation ${mutations})
  get_filename_component(name ${mutation} NAME_WE)
  file(STRINGS ${mutation} heading LIMIT_COUNT 1)
  string(REGEX REPLACE "^# ([^:]*):.*" "${PROJECT_SOURCE_DIR}/\\1" source "${heading}")
  add_custom_command(OUTPUT ${name}.c COMMAND sed -f ${mutation} ${source} >${name}.c
                     DEPENDS ${mutation} ${source})
  add_executable(mutant_${name} EXCLUDE_FROM_ALL ${name}.c)
  target_compile_options(mutant_${name} PRIVATE -w)
  target_link_libraries(mutant_${name} PRIVATE simulator)
  add_dependencies(mutants mutant_${name})
endforeach()
add_test(NAME mutants_apply COMMAND sh ${PROJECT_SOURCE_DIR}/scripts/mutants.sh)

# Each tools/NAME.c lets the Python tests hold one layer against another implementation.
file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tool_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
endforeach()
target_link_options(s3_histories PRIVATE ${scheduled})

# Each fuzz/fuzz_NAME.c is a libFuzzer target. Other builds only check that it compiles.
# fuzz_cli_* and fuzz_server_* take the command line's code, which brings the library with it.
add_custom_target(fuzzers)
file(GLOB parser_sources CONFIGURE_DEPENDS fuzz/parsers/*.c)
add_library(fuzzed_parsers STATIC ${parser_sources})
target_link_libraries(fuzzed_parsers PUBLIC test_support)
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  if(UPWELL_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  if(name MATCHES "^fuzz_(cli|server)_")
    target_link_libraries(${name} PRIVATE cli)
  else()
    target_link_libraries(${name} PRIVATE fuzzed_parsers)
  endif()
  add_dependencies(fuzzers ${name})
endforeach()

if(UPWELL_FUZZ)
  set(checksummed lance/deletions.c lance/file/container.c lance/publish.c wal/entry.c store/blob.c)
  list(TRANSFORM checksummed PREPEND ${PROJECT_SOURCE_DIR}/src/)
  set_property(SOURCE ${checksummed} TARGET_DIRECTORY engine APPEND
               PROPERTY COMPILE_DEFINITIONS hash_bytes=blind_checksum)
  target_sources(engine PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/blind_checksum.c)
endif()
add_executable(write_seeds fuzz/write_seeds.c)
target_link_libraries(write_seeds PRIVATE test_support)
add_dependencies(fuzzers write_seeds)

# The install test builds this against the installed files. Here it meets the warnings and linters.
add_library(consumer OBJECT install/consumer.c)
target_include_directories(consumer PRIVATE ${PROJECT_SOURCE_DIR}/include)
