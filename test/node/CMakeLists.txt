find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_executable(helpers_test affinity_test.cpp thread_test.cpp)
target_compile_options(helpers_test PRIVATE -O0)
if(PARTCCL_SANITIZE)
  target_compile_definitions(helpers_test PRIVATE PARTCCL_SANITIZED)
endif()
target_link_libraries(helpers_test PRIVATE core_test_support)
add_test(NAME helpers COMMAND helpers_test --gtest_brief=1)
set_tests_properties(helpers PROPERTIES TIMEOUT 120)

add_executable(watch_test watch/losses.c watch/model.c watch/programs.c watch/reports.c)
target_link_libraries(watch_test PRIVATE partccl_internal)
target_link_options(watch_test PRIVATE LINKER:--wrap=clock_gettime,--wrap=log_output_line)
if(PARTCCL_SANITIZE)
  target_compile_definitions(watch_test PRIVATE PARTCCL_SANITIZED)
endif()
add_test(NAME watch COMMAND watch_test)
set_tests_properties(watch PROPERTIES TIMEOUT 120)

add_test(NAME troubleshooting
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/messages_test.py)

add_library(info_test_faults MODULE faults.c)
target_compile_definitions(info_test_faults PRIVATE PARTCCL_NO_VENDOR_HEADERS)
target_link_libraries(info_test_faults PRIVATE partccl_headers ${CMAKE_DL_LIBS})

function(partccl_add_info_test name class)
  add_test(NAME ${name}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/info_test.py ${class})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 300 ENVIRONMENT "INFO_TEST_TOOL=$<TARGET_FILE:partccl-info>;${ARGN}")
endfunction()

partccl_add_info_test(info WithoutGpu INFO_TEST_FAULTS=$<TARGET_FILE:info_test_faults>)
if(PARTCCL_HAVE_ROCM_RUNTIMES)
  partccl_add_info_test(info_on_kfd OnStandInDriver
    INFO_TEST_DRIVER=$<TARGET_FILE:kfd_stand_in> INFO_TEST_ROCM=${PARTCCL_ROCM_LIBRARY_DIR})
  partccl_add_info_test(info_on_model OnModel
    INFO_TEST_ON_MODEL=$<TARGET_FILE_DIR:hip_model>/on-model)
else()
  foreach(name info_on_kfd info_on_model)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs ROCm's runtimes")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  endforeach()
endif()
