add_subdirectory(client)
if(PARTCCL_PERF)
  add_subdirectory(perf)
endif()
