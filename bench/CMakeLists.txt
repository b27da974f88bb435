# The loops that loops.py calls. They use the shared library, as any other program would.
add_library(bench_loops MODULE loops.c http_loops.c rocks_loops.c s3_loops.c sqlite_loops.c)
target_link_libraries(bench_loops PRIVATE upwell_shared ${CURL_LIBRARIES} -pthread)
target_include_directories(bench_loops SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})

add_executable(bench_delay_proxy delay_proxy.c)
target_link_libraries(bench_delay_proxy PRIVATE -pthread)
