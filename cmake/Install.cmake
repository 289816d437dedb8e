# What `cmake --install` writes. Files find each other by relative paths, so the prefix can move.
# The perf tests have their rule in tools/perf.

include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/PartCCL)
set_target_properties(partccl_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS nccl rccl partccl_headers EXPORT PartCCL
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

# The libraries find the module that holds libhsakmt beside themselves.
if(TARGET partccl_hsakmt)
  set_target_properties(nccl rccl PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  add_dependencies(nccl partccl_hsakmt)
  add_dependencies(rccl partccl_hsakmt)
  install(TARGETS partccl_hsakmt DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

install(EXPORT PartCCL NAMESPACE PartCCL:: FILE PartCCLConfig.cmake DESTINATION ${package_directory})
write_basic_package_version_file(PartCCLConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/PartCCLConfigVersion.cmake
  DESTINATION ${package_directory})

# Programs ask pkg-config for a version of NCCL, not of PartCCL.
function(partccl_install_pkg_config library)
  file(STRINGS ${PROJECT_SOURCE_DIR}/include/nccl.h lines REGEX "define NCCL_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . nccl_version)
  file(RELATIVE_PATH headers_from_libraries
    ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${library}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
partccl_install_pkg_config(nccl)
partccl_install_pkg_config(rccl)
