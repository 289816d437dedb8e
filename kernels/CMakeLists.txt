# Builds the one kernel source for every back end, into the static library partccl_kernels.

set(source ${CMAKE_CURRENT_SOURCE_DIR}/collectives.hip)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h ${PROJECT_SOURCE_DIR}/include/partccl/*.h)
add_library(partccl_kernels STATIC)

set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
function(partccl_add_cpu_kernels variant)
  set(target partccl_kernels_${variant})
  add_library(${target} OBJECT ${source})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE CPU_KERNEL_TABLE=cpu_kernels_${variant})
  target_compile_options(${target} PRIVATE -fno-exceptions -fno-rtti -ffp-contract=off
    -fno-trapping-math -fno-strict-aliasing ${ARGN})
  target_sources(partccl_kernels PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

partccl_add_cpu_kernels(baseline)
# Sanitizers would spend the time to check the same source twice.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT PARTCCL_SANITIZE)
  # GCC would copy packs in halves, which the whole loads that follow must then wait for.
  partccl_add_cpu_kernels(avx2 -mavx2 -mtune=skylake
    "$<$<CXX_COMPILER_ID:GNU>:-mmove-max=256;-mstore-max=256>")
  target_compile_definitions(partccl_kernels INTERFACE PARTCCL_HAVE_AVX2)
endif()

function(partccl_add_gpu_kernels back_end)
  set(symbol ${back_end}_kernel_image)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${back_end}.image)
  add_custom_command(OUTPUT ${image}
    COMMAND ${ARGN} -std=c++17 -O3 -I${PROJECT_SOURCE_DIR} ${source} -o ${image}
    DEPENDS ${source} ${headers}
    COMMENT "Building the ${back_end} kernels" VERBATIM)
  configure_file(image.c.in ${symbol}.c @ONLY)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c
    PROPERTIES OBJECT_DEPENDS ${image})
  target_sources(partccl_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
endfunction()

if(PARTCCL_HAVE_CUDA)
  set(targets "")
  foreach(sm IN LISTS PARTCCL_CUDA_ARCHITECTURES)
    list(APPEND targets -gencode=arch=compute_${sm},code=sm_${sm})
  endforeach()
  list(GET PARTCCL_CUDA_ARCHITECTURES -1 sm)
  list(APPEND targets -gencode=arch=compute_${sm},code=compute_${sm})
  partccl_add_gpu_kernels(cuda ${CUDAToolkit_NVCC_EXECUTABLE} -x cu --fatbin --fmad=false
    -Xfatbin=-compress-all --threads 0 -ccbin ${CMAKE_CXX_COMPILER} ${targets})
endif()

if(PARTCCL_HAVE_HIP)
  list(TRANSFORM PARTCCL_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  # Version 5 is the newest that ROCm 6.3 loads.
  partccl_add_gpu_kernels(hip ${PARTCCL_HIP_COMPILER} -x hip --offload-device-only -nogpuinc
    -nogpulib -mcode-object-version=5 -ffp-contract=off -fno-strict-aliasing -Wall -Wextra
    ${targets})
endif()
