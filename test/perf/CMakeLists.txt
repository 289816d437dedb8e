if(NOT PARTCCL_PERF)
  return()
endif()
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_library(perf_test_faults MODULE faults.c)
target_compile_definitions(perf_test_faults PRIVATE PARTCCL_NO_VENDOR_HEADERS)
target_link_libraries(perf_test_faults PRIVATE partccl_headers ${CMAKE_DL_LIBS})
# It is preloaded into mpirun too, which has no sanitizer's runtime.
target_compile_options(perf_test_faults PRIVATE -fno-sanitize=all)
target_link_options(perf_test_faults PRIVATE -fno-sanitize=all)

foreach(name perf compare)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 300 ENVIRONMENT PERF_TEST_BUILD=${PROJECT_BINARY_DIR})
endforeach()

# AlltoAll and SendRecv are also timed with one buffer for both sides, where direct copies race.
if(PARTCCL_SANITIZE MATCHES thread)
  set_property(TEST perf APPEND PROPERTY ENVIRONMENT PARTCCL_ALGO=staged)
endif()
