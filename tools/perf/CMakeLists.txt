find_package(MPI COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(FATAL_ERROR "The perf test needs Open MPI's headers; -DPARTCCL_PERF=OFF leaves it out")
endif()

add_library(perf_common STATIC
  buffers.c check.c copy_rate.c elements.c fatal.c job.c json.c launch.c operations.c options.c
  pattern.c report.c run.c seconds.c shape.c streams.c sweep.c table.c team.c timing.c)
target_compile_definitions(perf_common PUBLIC PARTCCL_NO_VENDOR_HEADERS)
target_link_libraries(perf_common PUBLIC
  nccl partccl_headers partccl_client MPI::MPI_C Threads::Threads m ${CMAKE_DL_LIBS})

function(partccl_add_perf_test operation source)
  add_executable(${operation}_perf ${source})
  target_link_libraries(${operation}_perf PRIVATE perf_common)
  # LD_LIBRARY_PATH wins over a RUNPATH, and so can put another NCCL in the library's place.
  target_link_options(${operation}_perf PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${operation}_perf PROPERTIES
    BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS ${operation}_perf)
endfunction()
partccl_add_perf_test(all_reduce main.c)
partccl_add_perf_test(put put.c)

# The program takes its operation from the name that it is run under.
foreach(operation all_gather reduce_scatter broadcast reduce alltoall gather scatter sendrecv
    hypercube alltoallv all_reduce_bias)
  set(link $<TARGET_FILE_DIR:all_reduce_perf>/${operation}_perf)
  add_custom_command(TARGET all_reduce_perf POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink all_reduce_perf ${link})
  install(FILES ${link} TYPE BIN)
endforeach()
