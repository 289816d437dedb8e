# The shipped objects, with their own calls for resources passed through ration.c.
set(rationed malloc calloc realloc reallocarray free tsearch mmap munmap memfd_create ftruncate
  socket accept4 eventfd epoll_create1 epoll_ctl fcntl sendmsg recvmsg fopen getifaddrs
  pthread_create hwloc_topology_init hwloc_bitmap_alloc dlsym clock_gettime epoll_wait)
list(TRANSFORM rationed PREPEND LINKER:--wrap=)
add_library(nccl_rationed SHARED ration.c device_ration.c ${PROJECT_SOURCE_DIR}/src/core/flavor.c)
target_link_libraries(nccl_rationed PRIVATE partccl_objects PUBLIC partccl_headers)
target_link_options(nccl_rationed PRIVATE ${rationed}
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_executable(resources_test
  children.c confinement.c cycles.c holdings.c job.c main.c scenario.c sweep.c waits.c)
target_compile_definitions(resources_test PRIVATE PARTCCL_NO_VENDOR_HEADERS)
if(PARTCCL_SANITIZE)
  target_compile_definitions(resources_test PRIVATE PARTCCL_SANITIZED)
endif()
target_compile_options(resources_test PRIVATE -O1)
target_link_libraries(resources_test PRIVATE nccl_rationed partccl_client Threads::Threads)
# So that bin/ and lib/ can be copied to a machine with a GPU.
set_target_properties(resources_test PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_test(NAME resources COMMAND resources_test sweep cycles children waits limits)
add_test(NAME resources_confined COMMAND resources_test confined)
set_tests_properties(resources resources_confined PROPERTIES
  TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT PARTCCL_BACKEND=cpu)

if(PARTCCL_HAVE_ROCM_RUNTIMES)
  add_test(NAME resources_on_model
    COMMAND $<TARGET_FILE_DIR:hip_model>/on-model $<TARGET_FILE:resources_test>
      device-sweep children/hide-no-death)
  set_tests_properties(resources_on_model PROPERTIES TIMEOUT 300)
else()
  add_test(NAME resources_on_model COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs ROCm's runtimes")
  set_tests_properties(resources_on_model PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()
