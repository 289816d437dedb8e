add_executable(abi_types_test types_test.cpp)
target_compile_definitions(abi_types_test PRIVATE PARTCCL_NO_VENDOR_HEADERS)
target_link_libraries(abi_types_test PRIVATE partccl_headers GTest::gtest_main)
add_test(NAME abi.types COMMAND abi_types_test --gtest_brief=1)

set(lists ${CMAKE_CURRENT_SOURCE_DIR}/exports)
set(include ${PROJECT_SOURCE_DIR}/include)
add_test(NAME abi.libnccl COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-library
  $<TARGET_FILE:nccl> libnccl.so.2 ${include}/nccl.h ${include}/partccl.h ${CMAKE_C_COMPILER}
  ${lists}.txt)
add_test(NAME abi.librccl COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-library
  $<TARGET_FILE:rccl> librccl.so.1 ${include}/rccl/rccl.h ${include}/partccl.h ${CMAKE_C_COMPILER}
  ${lists}.txt ${lists}-rccl.txt)

function(add_header_tests name available)
  set(arguments -fsyntax-only -Wall -Wextra -Wpedantic -Werror -I${include} ${ARGN}
    ${CMAKE_CURRENT_SOURCE_DIR}/header_user.c)
  add_test(NAME abi.${name}.c COMMAND ${CMAKE_C_COMPILER} -std=c11 ${arguments})
  add_test(NAME abi.${name}.c++ COMMAND ${CMAKE_CXX_COMPILER} -x c++ -std=c++17 ${arguments})
  if(NOT available)
    set_tests_properties(abi.${name}.c abi.${name}.c++ PROPERTIES DISABLED ON)
  endif()
endfunction()

add_header_tests(nccl_alone TRUE -DPARTCCL_NO_VENDOR_HEADERS)
add_header_tests(rccl_alone TRUE -DUSE_RCCL)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda_includes)
add_header_tests(nccl_with_cuda ${PARTCCL_HAVE_CUDA} -DEXPECT_VENDOR_HEADERS ${cuda_includes})
# -isystem would move /usr/include ahead of the C++ library's headers.
add_header_tests(rccl_with_hip ${PARTCCL_HAVE_HIP} -DEXPECT_VENDOR_HEADERS -DUSE_RCCL
  -D__HIP_PLATFORM_AMD__ -idirafter${PARTCCL_HIP_INCLUDE_DIR})
