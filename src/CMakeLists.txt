add_library(partccl_headers INTERFACE)
target_include_directories(partccl_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

add_library(partccl_objects OBJECT
  api/call_config.c api/parameters.c api/rccl_reports.c api/refused.c api/teams.c comm/window_directory.c
  api/collective_call.c api/collectives.c api/messages.c
  api/life_cycle.c api/memory.c api/one_sided.c api/operators.c api/status.c
  api/windows.c
  comm/calls.c comm/postings.c
  comm/comm.c comm/group.c comm/one_sided_calls.c comm/scaled_sum.c
  comm/window_registration.c comm/window_tables.c comm/windows.c
  transport/allocations.c transport/board.c transport/courier.c transport/errand.c
  transport/exports.c
  transport/gather.c transport/heaps.c transport/imports.c transport/mapped.c transport/service.c
  transport/bulletin.c transport/patrol.c transport/waits.c
  transport/ranges.c transport/site.c transport/stage.c transport/windows.c)
add_subdirectory(comm)
add_subdirectory(coll)
add_subdirectory(transport/engines)
add_subdirectory(topology)
add_subdirectory(device)
add_subdirectory(core)
target_include_directories(partccl_objects PUBLIC . ${PROJECT_SOURCE_DIR})
target_compile_definitions(partccl_objects PUBLIC
  PARTCCL_NO_VENDOR_HEADERS PARTCCL_VERSION="${PROJECT_VERSION}")
target_compile_options(partccl_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(partccl_objects PUBLIC
  partccl_headers partccl_kernels Threads::Threads ${CMAKE_DL_LIBS})

function(partccl_add_library name abi_version)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/${name}.map)
  add_library(${name} SHARED core/flavor.c)
  target_link_libraries(${name} PRIVATE partccl_objects PUBLIC partccl_headers)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  # Helper threads may outlive a dlclose.
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${exports},-z,nodelete,--as-needed,-Bsymbolic-functions)
  set_target_properties(${name} PROPERTIES SOVERSION ${abi_version} LINK_DEPENDS ${exports})
endfunction()
partccl_add_library(nccl 2)
partccl_add_library(rccl 1 PARTCCL_RCCL)

if(PARTCCL_TESTS)
  add_library(partccl_internal STATIC core/flavor.c)
  target_link_libraries(partccl_internal PUBLIC partccl_objects)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Install.cmake)
