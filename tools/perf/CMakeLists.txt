find_package(MPI COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(FATAL_ERROR "The perf test needs Open MPI's headers; -DPARTCCL_PERF=OFF leaves it out")
endif()

add_library(perf_common OBJECT
  buffers.c check.c copy_rate.c elements.c fatal.c job.c json.c launch.c main.c options.c
  pattern.c report.c sweep.c table.c team.c timing.c)
target_compile_definitions(perf_common PUBLIC PARTCCL_NO_VENDOR_HEADERS)
target_link_libraries(perf_common PUBLIC
  nccl partccl_headers partccl_client MPI::MPI_C Threads::Threads m ${CMAKE_DL_LIBS})

foreach(collective all_reduce)
  add_executable(${collective}_perf ${collective}.c)
  target_link_libraries(${collective}_perf PRIVATE perf_common)
  # LD_LIBRARY_PATH wins over a RUNPATH, and so can put another NCCL in the library's place.
  target_link_options(${collective}_perf PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${collective}_perf PROPERTIES
    BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS ${collective}_perf)
endforeach()
