# Finds ROCm's thunk, which SDMA queues are made through, and sets PARTCCL_HAVE_THUNK.
# For the tests, also finds the real runtimes, and sets PARTCCL_HAVE_ROCM_RUNTIMES.

set(PARTCCL_ROCM_ROOT "" CACHE PATH "Where ROCm is, if not in $ROCM_PATH or /opt/rocm")
set(rocm_hints HINTS ${PARTCCL_ROCM_ROOT} ENV ROCM_PATH /opt/rocm)

function(partccl_pins_queues result directory)
  file(STRINGS ${directory}/hsakmt/hsakmt.h declared REGEX hsaKmtCreateQueueExt)
  if(NOT declared)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(PARTCCL_THUNK_INCLUDE_DIR hsakmt/hsakmt.h
  ${rocm_hints} PATH_SUFFIXES include VALIDATOR partccl_pins_queues)
if(PARTCCL_THUNK_INCLUDE_DIR)
  set(beside_thunk HINTS ${PARTCCL_THUNK_INCLUDE_DIR}/.. NO_DEFAULT_PATH
    PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE} lib64 lib)
  find_library(PARTCCL_THUNK_LIBRARY hsakmt ${beside_thunk})
  find_library(PARTCCL_ROCR_LIBRARY hsa-runtime64 ${beside_thunk})
  find_library(PARTCCL_HIP_LIBRARY amdhip64 ${beside_thunk})
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(THUNK_NEEDS QUIET IMPORTED_TARGET libdrm libdrm_amdgpu numa)

if(PARTCCL_THUNK_LIBRARY AND THUNK_NEEDS_FOUND)
  set(PARTCCL_HAVE_THUNK TRUE)
  message(STATUS "SDMA queues of the HIP back end: ${PARTCCL_THUNK_LIBRARY}")
else()
  message(STATUS "SDMA queues of the HIP back end: left out, as they need libhsakmt of ROCm 6.3 "
                 "or later, libdrm and libnuma")
endif()
if(PARTCCL_HAVE_THUNK AND PARTCCL_ROCR_LIBRARY AND PARTCCL_HIP_LIBRARY)
  set(PARTCCL_HAVE_ROCM_RUNTIMES TRUE)
  cmake_path(GET PARTCCL_ROCR_LIBRARY PARENT_PATH PARTCCL_ROCM_LIBRARY_DIR)
endif()
