# Only libmicrohttpd's header is used here. http/mhd.c loads the library when a server starts.
upwell_require(HTTP libmicrohttpd libmicrohttpd-dev)
upwell_require(SERVER jansson libjansson-dev)

file(GLOB_RECURSE server_sources CONFIGURE_DEPENDS *.c)
add_library(server STATIC ${server_sources})
target_include_directories(server PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(server SYSTEM PUBLIC ${SERVER_INCLUDE_DIRS} ${HTTP_INCLUDE_DIRS})
target_link_libraries(server PUBLIC cli_support ${SERVER_LIBRARIES} ${CMAKE_DL_LIBS})
