# Someone else's project, which finds an installed Upwell.
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(upwell 0.1 REQUIRED)

add_executable(with_shared consumer.c)
target_link_libraries(with_shared PRIVATE upwell::upwell)
add_executable(with_static consumer.c)
target_link_libraries(with_static PRIVATE upwell::upwell_static)
