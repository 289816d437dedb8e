add_library(api_test_support OBJECT
  arena.cpp batch.cpp board.cpp call.cpp checks.cpp circles.cpp comm.cpp driver.cpp exchange.cpp
  graphs.cpp invoke.cpp job.cpp launcher.cpp main.cpp numbers.cpp options.cpp oracle.cpp
  placement.cpp program.cpp resources.cpp worker.cpp)
target_include_directories(api_test_support PUBLIC ..)
target_compile_definitions(api_test_support PUBLIC PARTCCL_NO_VENDOR_HEADERS)
if(PARTCCL_SANITIZE)
  target_compile_definitions(api_test_support PUBLIC PARTCCL_SANITIZED)
endif()
# The oracle rounds after every operation.
target_compile_options(api_test_support PRIVATE -O2 -ffp-contract=off)
target_link_libraries(api_test_support PUBLIC
  nccl partccl_headers partccl_client GTest::gtest Threads::Threads)
