add_executable(routes_test routes_test.cpp)
target_compile_options(routes_test PRIVATE -O0)
target_link_libraries(routes_test PRIVATE partccl_internal GTest::gtest_main)
add_test(NAME routes COMMAND routes_test --gtest_brief=1)

if(NOT PARTCCL_HAVE_ROCM_RUNTIMES)
  add_test(NAME kfd COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs ROCm's runtimes and libhsakmt")
  set_tests_properties(kfd PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

# linux/kfd_ioctl.h includes drm/drm.h, which Debian keeps under libdrm.
find_path(PARTCCL_LIBDRM_INCLUDE_DIR amdgpu_drm.h HINTS ${THUNK_NEEDS_INCLUDE_DIRS} REQUIRED)
file(CREATE_LINK ${PARTCCL_LIBDRM_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/drm SYMBOLIC)

add_library(kfd_stand_in SHARED
  driver/driver.c driver/drm.c driver/events.c driver/interpose.c driver/machine.c driver/memory.c
  driver/queues.c driver/sysfs.c)
target_include_directories(kfd_stand_in PUBLIC .)
target_include_directories(kfd_stand_in SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR} ${THUNK_NEEDS_INCLUDE_DIRS})
target_link_libraries(kfd_stand_in PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# It is preloaded, so its own names must not be taken from the program, or given to it.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
target_link_options(kfd_stand_in PRIVATE LINKER:--version-script=${exports})
set_target_properties(kfd_stand_in PROPERTIES LINK_DEPENDS ${exports})

# The stand-in is linked first, which does as well as preloading it.
add_executable(kfd_test discovery_test.cpp node.cpp queues_test.cpp)
target_compile_options(kfd_test PRIVATE -O0)
target_link_libraries(kfd_test PRIVATE kfd_stand_in core_test_support)
add_dependencies(kfd_test partccl_hsakmt)
set_target_properties(kfd_test PROPERTIES BUILD_RPATH ${PARTCCL_ROCM_LIBRARY_DIR})
add_test(NAME kfd COMMAND kfd_test --gtest_brief=1)
set_tests_properties(kfd PROPERTIES TIMEOUT 300)
