find_package(GTest REQUIRED)

add_subdirectory(support)
add_subdirectory(api)
add_subdirectory(core)
add_subdirectory(perf)
add_subdirectory(unit)
