# The Node-API addon. Node supplies the napi_* symbols when it loads the module.
find_path(NODE_API_INCLUDE_DIR node_api.h NO_DEFAULT_PATH
          PATHS ${PROJECT_SOURCE_DIR}/node_modules/node-api-headers/include)
if(NOT NODE_API_INCLUDE_DIR)
  message(FATAL_ERROR "node_api.h is missing. Install it with: sh scripts/setup.sh node")
endif()

file(GLOB addon_sources CONFIGURE_DEPENDS addon/*.c)
add_library(upwell_node MODULE EXCLUDE_FROM_ALL ${addon_sources})
target_compile_definitions(upwell_node PRIVATE NAPI_VERSION=8)
target_include_directories(upwell_node SYSTEM PRIVATE ${NODE_API_INCLUDE_DIR})
target_link_libraries(upwell_node PRIVATE upwell_static)
# The engine stays private, and stays mapped when a worker thread that loaded it ends.
target_link_options(upwell_node PRIVATE -Wl,--exclude-libs,ALL -Wl,-z,nodelete)
set_target_properties(upwell_node PROPERTIES PREFIX "" OUTPUT_NAME upwell SUFFIX .node)
