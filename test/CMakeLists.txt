find_package(GTest REQUIRED)

add_subdirectory(support)
add_subdirectory(api)
foreach(directory core perf unit)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/CMakeLists.txt)
    add_subdirectory(${directory})
  endif()
endforeach()
