# The extension, on the stable ABI. The target python_package also links the Python files beside it,
# so that this folder of the build can go on PYTHONPATH.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  upwell_missing(Python.h python3-dev)
endif()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
add_library(python_package MODULE EXCLUDE_FROM_ALL ${native_sources})
target_compile_definitions(python_package PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(python_package SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(python_package PRIVATE upwell_static)
target_link_options(python_package PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/upwell)
set_target_properties(python_package PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS python_package DESTINATION upwell COMPONENT python EXCLUDE_FROM_ALL)

set(sources ${CMAKE_CURRENT_SOURCE_DIR}/upwell)
file(MAKE_DIRECTORY ${package}/ray)
file(GLOB_RECURSE modules RELATIVE ${sources} CONFIGURE_DEPENDS upwell/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${sources}/${module} ${package}/${module} SYMBOLIC)
endforeach()
