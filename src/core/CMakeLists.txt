# flavor.c is left out: each library has a build of its own.
target_sources(partccl_objects PRIVATE
  affinity.c
  config.c
  config_sources.c
  error.c
  fork.c
  log.c
  log_output.c
  setting_spelling.c
  setting_table.c
  setting_values.c
  text.c
  thread.c)

find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.1)
target_link_libraries(partccl_objects PUBLIC PkgConfig::hwloc)
