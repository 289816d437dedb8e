if(NOT PARTCCL_HAVE_ROCM_RUNTIMES)
  add_test(NAME amd_model COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs ROCm's runtimes")
  set_tests_properties(amd_model PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

set(kernels ${PROJECT_SOURCE_DIR}/kernels/collectives.hip)
set_source_files_properties(${kernels} PROPERTIES
  LANGUAGE CXX
  COMPILE_DEFINITIONS
    "CPU_KERNEL_TABLE=cpu_kernels_baseline;PARTCCL_KERNEL_PLATFORM=\"runtime/platform.h\""
  COMPILE_OPTIONS "-fno-exceptions;-ffp-contract=off;-fno-strict-aliasing")

add_library(hip_model SHARED ${kernels}
  runtime/call.cpp runtime/capture.cpp runtime/devices.cpp runtime/events.cpp runtime/graphs.cpp
  runtime/ipc.cpp runtime/kernels.cpp runtime/memory.cpp runtime/regions.cpp runtime/streams.cpp
  runtime/tasks.cpp runtime/virtual_memory.cpp sdma/engines.cpp sdma/packets.cpp sdma/queue.cpp)
target_include_directories(hip_model PUBLIC .
  PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(hip_model SYSTEM PRIVATE ${PARTCCL_THUNK_INCLUDE_DIR})
target_compile_options(hip_model PRIVATE -O1)
target_link_libraries(hip_model
  PUBLIC kfd_stand_in partccl_hip_headers PRIVATE ${PARTCCL_ROCR_LIBRARY} Threads::Threads)
# Not beside the product's libraries, where a program could find it by accident.
set_target_properties(hip_model PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 6
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} CXX_VISIBILITY_PRESET hidden)

# conda-forge's ROCr needs the newer C++ library that lies beside it.
file(GLOB cxx_library ${PARTCCL_ROCM_LIBRARY_DIR}/libstdc++.so.6)
set_property(TARGET hip_model PROPERTY CXX_LIBRARY_OF_ROCR ${cxx_library})
# Programs ask for ROCm 7's library first, and must not find a real one.
file(CREATE_LINK libamdhip64.so.6 ${CMAKE_CURRENT_BINARY_DIR}/libamdhip64.so.7 SYMBOLIC)
set(on_model ${CMAKE_CURRENT_BINARY_DIR}/on-model)
file(GENERATE OUTPUT ${on_model} INPUT on-model.in USE_SOURCE_PERMISSIONS)

function(partccl_add_model_program name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE hip_model)
  # What ROCr needs of its own C++ library is found when on-model starts the program.
  target_link_options(${name} PRIVATE LINKER:--allow-shlib-undefined)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

function(partccl_add_model_test name environment program)
  add_test(NAME amd_model_${name} COMMAND ${on_model} $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(amd_model_${name} PROPERTIES TIMEOUT 600 RUN_SERIAL ON
    ENVIRONMENT "NCCL_SOCKET_IFNAME=lo;UCX_NET_DEVICES=lo;API_TEST_STALL_SECONDS=60;${environment}")
endfunction()

partccl_add_model_program(model_self_test tests/engines_test.cpp tests/runtime_test.cpp)
target_link_libraries(model_self_test PRIVATE GTest::gtest_main)
partccl_add_model_test(itself "" model_self_test --gtest_brief=1)

partccl_add_model_program(model_node_test
  tests/all_reduce_test.cpp tests/fault_test.cpp tests/put_test.cpp tests/traffic.cpp)
target_link_libraries(model_node_test PRIVATE api_test_support)
partccl_add_model_test(node "" model_node_test --gtest_brief=1)

# The API tests that depend most on the runtime: on one partition, and with a package for each rank.
string(JOIN : on_one_partition Init.* Identity.* Usage.* Graphs.* DeadPeer.* NonBlocking.*
  Siblings.* OneSided.No* OneSided.AreListed* OneSided.AllToAll*/Grouped3
  LatePeer.*/Processes2 Containers.May*)
partccl_add_model_test(api_one_partition "API_TEST_BRIEF=1;KFD_STAND_IN_PACKAGES=1"
  api_test --gtest_brief=1 --gtest_filter=${on_one_partition})
string(JOIN : across_packages Suspend.* Stage.* OneRank.*
  Allocators.* Graphs.EveryPath* Leaks.InitAnd* Abort.* Windows.*
  OneSided.* Copies.EveryMove* Copies.Graphs*/Processes2 Copies.Abort*
  Copies.Replays* Copies.Survivors* Engines.Survivors*)
partccl_add_model_test(api_packages "API_TEST_BRIEF=1;API_TEST_DEVICE_STRIDE=9"
  api_test --gtest_brief=1 --gtest_filter=${across_packages})

# Random programs, with RCCL's own operations: on one partition, in one package, and across packages.
foreach(stride 0 1 7)
  partccl_add_model_test(programs_stride=${stride}
    "API_TEST_BRIEF=1;API_TEST_PROGRAMS=4;GPU_MAX_HW_QUEUES=16;API_TEST_DEVICE_STRIDE=${stride};API_TEST_SEED=${stride}0"
    rccl_api_test --gtest_brief=1 --gtest_filter=RandomPrograms.*:Messages.*:Fusion.*)
endforeach()
# In this one, two threads on one partition make copies for different communicators.
partccl_add_model_test(programs_sharing_an_engine
  "API_TEST_BRIEF=1;API_TEST_PROGRAMS=1;GPU_MAX_HW_QUEUES=16;API_TEST_SEED=41"
  rccl_api_test --gtest_brief=1 --gtest_filter=RandomPrograms.*/MixedThreads4)

if(TARGET all_reduce_perf)
  partccl_add_model_test(perf KFD_STAND_IN_MODE=QPX
    all_reduce_perf -g 8 -b 8 -e 16M -f 128 -n 1 -w 1)
endif()
