target_sources(partccl_objects PRIVATE anvil.c routes.c thunk_loader.c)
if(NOT PARTCCL_HAVE_THUNK)
  return()
endif()

# A module of its own, as libhsakmt needs libdrm and libnuma, and the libraries must load anywhere.
add_library(partccl_hsakmt MODULE thunk.c)
target_include_directories(partccl_hsakmt PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(partccl_hsakmt SYSTEM PRIVATE ${PARTCCL_THUNK_INCLUDE_DIR})
target_link_libraries(partccl_hsakmt PRIVATE
  ${PARTCCL_THUNK_LIBRARY} PkgConfig::THUNK_NEEDS Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(partccl_hsakmt PRIVATE LINKER:--exclude-libs,ALL,--no-undefined)
target_compile_definitions(partccl_objects PRIVATE PARTCCL_HAVE_THUNK)
