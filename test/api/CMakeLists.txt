# Suites run in this order. Those that kill ranks come last.
add_executable(api_test
  harness_test.cpp init_test.cpp argument_test.cpp values_test.cpp protocol_test.cpp
  operation_test.cpp message_test.cpp sibling_test.cpp program_test.cpp
  graph_test.cpp graph_memory_test.cpp memory_test.cpp suspend_test.cpp concurrency_test.cpp
  window_test.cpp query_test.cpp one_sided_test.cpp engine_test.cpp communicator_test.cpp
  non_blocking_test.cpp container_test.cpp abort_test.cpp stall_test.cpp fault_test.cpp kill_test.cpp)
target_link_libraries(api_test PRIVATE api_test_support)
add_dependencies(api_test partccl-info)
if(PARTCCL_HAVE_CUDA)
  target_sources(api_test PRIVATE overlap_test.cpp)
  target_link_libraries(api_test PRIVATE partccl_cuda_headers ${CMAKE_DL_LIBS})
endif()
# The bodies only describe work, so optimising them would cost build time and gain nothing.
target_compile_options(api_test PRIVATE -O0)
# So that bin/ and lib/ can be copied to a machine with a GPU.
set_target_properties(api_test PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_test(NAME api COMMAND api_test --gtest_brief=1)
set_tests_properties(api PROPERTIES TIMEOUT 900)

# The same tests with librccl, where those of every operation take in RCCL's own.
add_executable(rccl_api_test $<TARGET_OBJECTS:api_test> $<TARGET_OBJECTS:api_test_support>)
target_link_libraries(rccl_api_test PRIVATE
  rccl partccl_client GTest::gtest Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(rccl_api_test PROPERTIES LINKER_LANGUAGE CXX BUILD_RPATH_USE_ORIGIN ON)
string(JOIN : with_rccl Arguments.Rccl* Operations.*/Grouped3 Operations.*/Threads1
  RandomPrograms.*/Processes3)
add_test(NAME api_rccl COMMAND rccl_api_test --gtest_brief=1 --gtest_filter=${with_rccl})
set_tests_properties(api_rccl PROPERTIES TIMEOUT 300 ENVIRONMENT API_TEST_BRIEF=1)

foreach(gin_type -1 2)
  set(name example.one_sided.gin_type=${gin_type})
  add_test(NAME ${name} COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/one_sided_example)
  set_tests_properties(${name} PROPERTIES TIMEOUT 120
    ENVIRONMENT "PARTCCL_BACKEND=cpu;NCCL_SOCKET_IFNAME=lo;NCCL_GIN_TYPE=${gin_type}")
endforeach()
