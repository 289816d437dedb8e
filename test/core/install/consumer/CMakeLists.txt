cmake_minimum_required(VERSION 3.25)
project(Consumer C)

find_package(PartCCL 0.1 REQUIRED)

add_executable(nccl_consumer consumer.c)
target_link_libraries(nccl_consumer PRIVATE PartCCL::nccl)

add_executable(rccl_consumer consumer.c)
target_compile_definitions(rccl_consumer PRIVATE USE_RCCL)
target_link_libraries(rccl_consumer PRIVATE PartCCL::rccl)
