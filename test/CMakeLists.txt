find_package(GTest REQUIRED)

add_subdirectory(support)
add_subdirectory(api)
add_subdirectory(core)
add_subdirectory(fuzz)
add_subdirectory(perf)
add_subdirectory(run)
add_subdirectory(unit)
add_subdirectory(node)
add_subdirectory(amd/code)
add_subdirectory(amd/kfd)
add_subdirectory(amd/model)
add_subdirectory(resources)

# Parsing GoogleTest's header is half of a test's time to compile.
foreach(target api_test api_test_support core_test bootstrap_test unit_test)
  target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<gtest/gtest.h$<ANGLE-R>>")
endforeach()
