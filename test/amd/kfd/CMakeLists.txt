if(NOT PARTCCL_HAVE_ROCM_RUNTIMES)
  return()
endif()

# linux/kfd_ioctl.h includes drm/drm.h, which Debian keeps under libdrm.
find_path(PARTCCL_LIBDRM_INCLUDE_DIR amdgpu_drm.h HINTS ${THUNK_NEEDS_INCLUDE_DIRS} REQUIRED)
file(CREATE_LINK ${PARTCCL_LIBDRM_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/drm SYMBOLIC)

add_library(kfd_stand_in SHARED
  driver/driver.c driver/drm.c driver/events.c driver/interpose.c driver/machine.c driver/memory.c
  driver/queues.c driver/sysfs.c)
target_include_directories(kfd_stand_in PUBLIC .)
target_include_directories(kfd_stand_in SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR} ${THUNK_NEEDS_INCLUDE_DIRS})
target_link_libraries(kfd_stand_in PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# It is preloaded, so its own names must not be taken from the program, or given to it.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
target_link_options(kfd_stand_in PRIVATE LINKER:--version-script=${exports})
set_target_properties(kfd_stand_in PROPERTIES LINK_DEPENDS ${exports})
