# The bodies only describe work, so optimising them would cost build time and gain nothing.
add_compile_options(-O0)

add_library(core_test_support OBJECT support/sandbox.cpp)
target_include_directories(core_test_support PUBLIC .)
# FAIL is the library's own macro.
target_compile_definitions(core_test_support PUBLIC
  GTEST_DONT_DEFINE_FAIL=1 PARTCCL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(core_test_support PUBLIC partccl_internal GTest::gtest_main)

# Two programs, as the children of core_test need a parent that has never logged.
add_executable(core_test
  conf_file_test.cpp docs_test.cpp error_test.cpp interface_test.cpp log_test.cpp
  settings_test.cpp)
add_executable(bootstrap_test
  address_test.cpp bootstrap_test.cpp init_failure_test.cpp stranger_test.cpp
  support/bootstrap_job.cpp)
target_link_options(bootstrap_test PRIVATE
  LINKER:--wrap=send,--wrap=sendmsg,--wrap=mmap,--wrap=device_open,--wrap=build_fingerprint)
# A fork costs far more under a sanitizer.
if(PARTCCL_SANITIZE)
  target_compile_definitions(bootstrap_test PRIVATE EXTRA_STRIDE=4)
else()
  target_compile_definitions(bootstrap_test PRIVATE EXTRA_STRIDE=0)
endif()
foreach(name core bootstrap)
  target_link_libraries(${name}_test PRIVATE core_test_support)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
endforeach()

add_custom_target(update_docs
  COMMAND ${CMAKE_COMMAND} -E env CORE_TEST_UPDATE_DOCS=1
          $<TARGET_FILE:core_test> --gtest_filter=SettingsDocs.* --gtest_brief=1
  VERBATIM)

# These are about the libraries as shipped.
if(NOT PARTCCL_SANITIZE)
  add_subdirectory(abi)
  add_subdirectory(install)
  add_test(NAME fingerprint COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
    -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/fingerprint -P ${CMAKE_CURRENT_SOURCE_DIR}/fingerprint_test.cmake)

  # The tests compile these themselves. The target shows them to clang-tidy.
  add_library(sample_programs OBJECT EXCLUDE_FROM_ALL abi/header_user.c install/consumer/consumer.c)
  target_link_libraries(sample_programs PRIVATE partccl_headers)
endif()
