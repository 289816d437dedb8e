find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# It is preloaded into programs that have no sanitizer's runtime.
add_library(run_test_library MODULE library.c)
target_compile_options(run_test_library PRIVATE -fno-sanitize=all)
target_link_options(run_test_library PRIVATE -fno-sanitize=all)

add_test(NAME run COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/run_test.py)
set_tests_properties(run PROPERTIES TIMEOUT 120 ENVIRONMENT
  "RUN_TEST_TOOL=$<TARGET_FILE:partccl-run>;RUN_TEST_LIBRARY=$<TARGET_FILE:run_test_library>")

# A pass by output alone would hide the exit status.
add_test(NAME example.collectives COMMAND bash -o pipefail -c
  [["$0" -- "$1" | grep -x 'sums after one turn: 126 6 46 86']]
  $<TARGET_FILE:partccl-run> $<TARGET_FILE:collectives_example>)
set_tests_properties(example.collectives PROPERTIES
  TIMEOUT 60 ENVIRONMENT "NCCL_SOCKET_IFNAME=lo;ASAN_OPTIONS=verify_asan_link_order=0")
