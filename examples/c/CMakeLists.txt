#   cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_QGEMM_IS && cmake --build build

cmake_minimum_required(VERSION 3.16)
project(qgemm-examples C)
find_package(qgemm 0.1 REQUIRED)

add_executable(linear linear.c)
target_link_libraries(linear PRIVATE qgemm::qgemm)

add_executable(layers layers.c)
target_link_libraries(layers PRIVATE qgemm::runtime)
