# Builds embed.c against an installed ophost: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.16)
project(embed C)

find_package(ophost 1.0 REQUIRED)
add_executable(embed embed.c)
target_link_libraries(embed PRIVATE ophost::ophost)

add_executable(embed_static embed.c)
target_link_libraries(embed_static PRIVATE ophost::static)

add_library(halve MODULE ../../sdk/examples/halve.c)
target_link_libraries(halve PRIVATE ophost::plugin)
set_target_properties(halve PROPERTIES PREFIX "")
