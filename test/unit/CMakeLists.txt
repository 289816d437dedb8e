add_executable(unit_test admission_test.cpp batches_test.cpp copies_test.cpp courier_test.cpp elements_test.cpp
  gin_test.cpp lanes_test.cpp plan_test.cpp shipment_test.cpp tenants_test.cpp library.c)
target_link_libraries(unit_test PRIVATE partccl_internal GTest::gtest_main)
target_link_options(unit_test PRIVATE LINKER:--wrap=tasks_submit)
add_test(NAME unit COMMAND unit_test --gtest_brief=1)
set_tests_properties(unit PROPERTIES TIMEOUT 120)

add_executable(transport_test transport_test.c)
target_link_libraries(transport_test PRIVATE partccl_internal)
add_test(NAME transport COMMAND transport_test)
set_tests_properties(transport PROPERTIES TIMEOUT 60)

# A library whose slots lie closer together in smaller calls. The scratch reuse tests must notice.
if(NOT PARTCCL_SANITIZE)
  add_library(nccl_with_moving_slots MODULE moving_slots.c ${PROJECT_SOURCE_DIR}/src/core/flavor.c)
  target_link_libraries(nccl_with_moving_slots PRIVATE partccl_objects)
  target_link_options(nccl_with_moving_slots PRIVATE LINKER:--wrap=plan_collective
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/api/nccl.map)
  set_target_properties(nccl_with_moving_slots PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME moving_slots_are_caught
    COMMAND api_test --gtest_filter=ScratchReuse.*/Threads2 --gtest_brief=1)
  set_tests_properties(moving_slots_are_caught PROPERTIES
    ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:nccl_with_moving_slots>;API_TEST_STALL_SECONDS=3"
    PASS_REGULAR_EXPRESSION "wrong in the output|hang: no progress" TIMEOUT 120)
endif()
