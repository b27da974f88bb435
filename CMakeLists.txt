cmake_minimum_required(VERSION 3.18)
project(upwell VERSION 0.1.0 DESCRIPTION "Streaming upserts and fresh search for Lance tables"
        LANGUAGES C)

option(UPWELL_TESTS "Build the tests" OFF)
option(UPWELL_BENCH "Build the benchmarks' timed loops" OFF)
option(UPWELL_PYTHON "Offer the target python_package; needs Python's headers" OFF)
option(UPWELL_FUZZ "Build the fuzz targets; needs Clang and UPWELL_TESTS" OFF)
option(UPWELL_NODE "Offer the target upwell_node; needs node-api-headers" OFF)
option(UPWELL_WERROR "Treat warnings as errors" OFF)
set(UPWELL_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -ftree-vectorize -g1")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g -fno-omit-frame-pointer")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers
                    -fno-math-errno -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-format-truncation) # Messages are cut to fit on purpose.
endif()
if(UPWELL_WERROR)
  add_compile_options(-Werror)
endif()
if(UPWELL_SANITIZE)
  add_compile_options(-fsanitize=${UPWELL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${UPWELL_SANITIZE})
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    add_compile_options(-Wno-maybe-uninitialized) # Instrumented code gives it false alarms.
  endif()
endif()
if(UPWELL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

include(cmake/Dependencies.cmake)

# The engine, with its internal symbols reachable: the libraries and the tests are made from it.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB proto_files CONFIGURE_DEPENDS src/lance/proto/*.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(proto ${proto_files})
  get_filename_component(name ${proto} NAME_WE)
  add_custom_command(
    OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/src/lance/proto ${proto}
    DEPENDS ${proto_files})
  list(APPEND generated_files ${generated}/${name}.pb-c.c)
endforeach()
add_custom_target(generated_sources DEPENDS ${generated_files})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(src/base/hash_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

add_library(engine STATIC ${engine_sources} ${generated_files})
add_dependencies(engine generated_sources)
target_include_directories(engine PUBLIC include src)
target_include_directories(engine SYSTEM PUBLIC ${generated} ${ENGINE_INCLUDE_DIRS})
target_link_libraries(engine PUBLIC ${ENGINE_LIBRARIES})

include(cmake/Install.cmake)
add_subdirectory(cli)

if(UPWELL_NODE)
  add_subdirectory(node)
endif()
if(UPWELL_BENCH)
  add_subdirectory(bench)
endif()
if(UPWELL_PYTHON)
  add_subdirectory(python)
endif()
if(UPWELL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
