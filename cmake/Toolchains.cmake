# Finds what each GPU back end needs, and sets PARTCCL_HAVE_CUDA and PARTCCL_HAVE_HIP.
# The targets partccl_cuda_headers and partccl_hip_headers carry the vendors' host headers.

set(PARTCCL_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(PARTCCL_HIP AUTO CACHE STRING "Build the HIP back end: AUTO, ON or OFF")
set(PARTCCL_CUDA_ARCHITECTURES "80;90" CACHE STRING "SM versions; the last also gives the PTX")
set(PARTCCL_HIP_ARCHITECTURES "gfx90a;gfx942;gfx950" CACHE STRING "AMD GPU targets")

function(partccl_settle_back_end name found needs)
  if(NOT found AND PARTCCL_${name} AND NOT PARTCCL_${name} STREQUAL AUTO)
    message(FATAL_ERROR "PARTCCL_${name}=${PARTCCL_${name}} needs ${needs}")
  elseif(NOT found AND PARTCCL_${name})
    message(STATUS "${name} back end: left out, as it needs ${needs}")
  elseif(found)
    message(STATUS "${name} back end: ${PARTCCL_${name}_ARCHITECTURES}")
  endif()
  set(PARTCCL_HAVE_${name} ${found} PARENT_SCOPE)
endfunction()

set(found FALSE)
if(PARTCCL_CUDA)
  # Otherwise CMake 3.25.1's module fails on toolkits that lack nvToolsExt.
  set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
  find_package(CUDAToolkit 12.5 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(found TRUE)
    add_library(partccl_cuda_headers INTERFACE)
    target_include_directories(partccl_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
    target_compile_definitions(partccl_cuda_headers INTERFACE PARTCCL_HAVE_CUDA)
  endif()
endif()
partccl_settle_back_end(CUDA ${found} "the CUDA toolkit 12.5 or later")

function(partccl_knows_hip_architectures result compiler)
  foreach(architecture IN LISTS PARTCCL_HIP_ARCHITECTURES)
    execute_process(
      COMMAND ${compiler} --target=amdgcn-amd-amdhsa -mcpu=${architecture} -nogpulib
              -fsyntax-only -x c /dev/null
      RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    if(NOT status EQUAL 0)
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

set(found FALSE)
if(PARTCCL_HIP)
  find_path(PARTCCL_HIP_INCLUDE_DIR hip/hip_runtime_api.h
    HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
  find_path(PARTCCL_HSA_INCLUDE_DIR hsa/hsa_ext_amd.h HINTS ${PARTCCL_HIP_INCLUDE_DIR})
  find_program(PARTCCL_HIP_COMPILER NAMES amdclang++ clang++-22 clang++-21 clang++-20 clang++
    HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin VALIDATOR partccl_knows_hip_architectures)
  if(PARTCCL_HIP_INCLUDE_DIR AND PARTCCL_HSA_INCLUDE_DIR AND PARTCCL_HIP_COMPILER)
    set(found TRUE)
    add_library(partccl_hip_headers INTERFACE)
    target_include_directories(partccl_hip_headers SYSTEM INTERFACE
      ${PARTCCL_HIP_INCLUDE_DIR} ${PARTCCL_HSA_INCLUDE_DIR})
    target_compile_definitions(partccl_hip_headers INTERFACE PARTCCL_HAVE_HIP __HIP_PLATFORM_AMD__)
  endif()
endif()
partccl_settle_back_end(HIP ${found}
  "HIP's and HSA's headers, and a clang for ${PARTCCL_HIP_ARCHITECTURES}")

if(PARTCCL_HAVE_HIP)
  include(${CMAKE_CURRENT_LIST_DIR}/Rocm.cmake)
endif()
