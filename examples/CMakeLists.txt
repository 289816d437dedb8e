add_executable(collectives_example collectives.c)
target_compile_definitions(collectives_example PRIVATE PARTCCL_NO_VENDOR_HEADERS)
target_link_libraries(collectives_example PRIVATE nccl)
set_target_properties(collectives_example PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

# The one-sided example's source gives a program for each back end, and the script one_sided_example
# picks among them.
set(source ${CMAKE_CURRENT_SOURCE_DIR}/one_sided.cpp)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h ${PROJECT_SOURCE_DIR}/include/*.h)
configure_file(one_sided_example ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/one_sided_example COPYONLY)
add_custom_target(one_sided_example)

function(partccl_add_example back_end input)
  set(target one_sided_example_${back_end})
  add_executable(${target} ${input})
  target_link_libraries(${target} PRIVATE ${ARGN} Threads::Threads)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX BUILD_RPATH_USE_ORIGIN ON)
  add_dependencies(one_sided_example ${target})
endfunction()

function(partccl_compile_example back_end)
  add_custom_command(OUTPUT ${back_end}.o
    COMMAND ${ARGN} -std=c++17 -O3 -DPARTCCL_NO_VENDOR_HEADERS -I${PROJECT_SOURCE_DIR}/include
            -c ${source} -o ${back_end}.o
    DEPENDS ${source} ${headers}
    COMMENT "Building the example for ${back_end}" VERBATIM)
endfunction()

partccl_add_example(cpu ${source} nccl)
target_compile_definitions(one_sided_example_cpu PRIVATE PARTCCL_NO_VENDOR_HEADERS)

if(PARTCCL_HAVE_CUDA)
  list(GET PARTCCL_CUDA_ARCHITECTURES 0 oldest)
  list(GET PARTCCL_CUDA_ARCHITECTURES -1 newest)
  partccl_compile_example(cuda ${CUDAToolkit_NVCC_EXECUTABLE} -x cu -ccbin ${CMAKE_CXX_COMPILER}
    -gencode=arch=compute_${oldest},code=compute_${oldest}
    -gencode=arch=compute_${newest},code=sm_${newest})
  partccl_add_example(cuda cuda.o nccl CUDA::cudart_static)
endif()

if(PARTCCL_HAVE_HIP)
  find_library(PARTCCL_HIP_LIBRARY amdhip64 HINTS ${PARTCCL_HIP_INCLUDE_DIR}/../lib)
endif()
if(PARTCCL_HAVE_HIP AND PARTCCL_HIP_LIBRARY)
  list(TRANSFORM PARTCCL_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  partccl_compile_example(hip ${PARTCCL_HIP_COMPILER} -x hip -nogpuinc -nogpulib -fPIE
    -mcode-object-version=5 -D__HIP_PLATFORM_AMD__ -idirafter${PARTCCL_HIP_INCLUDE_DIR} -Wall
    -Wextra ${targets})
  partccl_add_example(hip hip.o rccl ${PARTCCL_HIP_LIBRARY})
  # The runtime may bring a newer C++ library than the compiler has.
  target_link_options(one_sided_example_hip PRIVATE LINKER:--allow-shlib-undefined)
endif()
