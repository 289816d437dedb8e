find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# It is preloaded into programs that have no sanitizer's runtime.
add_library(run_test_library MODULE library.c)
target_compile_options(run_test_library PRIVATE -fno-sanitize=all)
target_link_options(run_test_library PRIVATE -fno-sanitize=all)

add_test(NAME run COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/run_test.py)
set_tests_properties(run PROPERTIES TIMEOUT 120 ENVIRONMENT
  "RUN_TEST_TOOL=$<TARGET_FILE:partccl-run>;RUN_TEST_LIBRARY=$<TARGET_FILE:run_test_library>")
