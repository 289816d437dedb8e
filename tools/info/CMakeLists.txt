find_package(PkgConfig REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.11)

# Discovery and the settings are not exported, so the tool has its own copy of them. The self-test
# calls the shared library, which is linked first.
add_library(partccl_info_internals STATIC ${PROJECT_SOURCE_DIR}/src/core/flavor.c)
target_link_libraries(partccl_info_internals PUBLIC partccl_objects)

add_executable(partccl-info
  boards.c machine.c main.c options.c overview.c settings.c status.c texts.c tree.c versions.c
  self_test/cases.c self_test/children.c self_test/log.c self_test/operations.c self_test/rank.c
  self_test/report.c self_test/self_test.c)
target_include_directories(partccl-info PRIVATE .)
target_link_libraries(partccl-info PRIVATE
  nccl partccl_info_internals partccl_client PkgConfig::jansson)
set_target_properties(partccl-info PROPERTIES
  BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
install(TARGETS partccl-info)
