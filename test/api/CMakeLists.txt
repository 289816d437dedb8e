# Suites run in this order. Those that kill ranks come last.
add_executable(api_test
  harness_test.cpp init_test.cpp argument_test.cpp values_test.cpp protocol_test.cpp
  graph_test.cpp memory_test.cpp concurrency_test.cpp fault_test.cpp)
target_link_libraries(api_test PRIVATE api_test_support)
# The bodies only describe work, so optimising them would cost build time and gain nothing.
target_compile_options(api_test PRIVATE -O0)
# So that bin/ and lib/ can be copied to a machine with a GPU.
set_target_properties(api_test PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_test(NAME api COMMAND api_test --gtest_brief=1)
set_tests_properties(api PROPERTIES TIMEOUT 900)
