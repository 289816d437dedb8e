# flavor.c is left out: each library has a build of its own.
target_sources(partccl_objects PRIVATE
  affinity.c
  config.c
  config_sources.c
  error.c
  fork.c
  keyed_hash.c
  log.c
  log_output.c
  setting_spelling.c
  setting_table.c
  setting_values.c
  text.c
  thread.c)

# A library of its own, as only a target of this directory can have a source that is made here.
include(${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake)
add_custom_command(OUTPUT fingerprint.c
  COMMAND ${CMAKE_COMMAND} -DPROJECT_SOURCE_DIR=${PROJECT_SOURCE_DIR} -DOUTPUT=fingerprint.c
          -P ${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake
  DEPENDS ${fingerprinted_files} VERBATIM)
add_library(partccl_fingerprint STATIC ${CMAKE_CURRENT_BINARY_DIR}/fingerprint.c)
target_include_directories(partccl_fingerprint PRIVATE ..)
target_link_libraries(partccl_objects PUBLIC partccl_fingerprint)

find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.1)
target_link_libraries(partccl_objects PUBLIC PkgConfig::hwloc)
