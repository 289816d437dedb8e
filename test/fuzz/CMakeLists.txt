set(harness config_fuzz.c main.c member_fuzz.c records_fuzz.c root_fuzz.c wires.c)
if(NOT (CMAKE_C_COMPILER_ID STREQUAL Clang AND PARTCCL_SANITIZE MATCHES address))
  # For clang-tidy.
  add_library(fuzz OBJECT EXCLUDE_FROM_ALL ${harness})
  target_link_libraries(fuzz PRIVATE partccl_internal)
  return()
endif()

# Only the parsers are compiled again, to guide the fuzzer. They take the place of the library's.
file(GLOB bootstrap CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/comm/bootstrap/*.c)
list(FILTER bootstrap EXCLUDE REGEX /secret.c$)
set(parsers comm/admission.c comm/assembly.c comm/gin.c core/config.c core/config_sources.c
  core/setting_spelling.c core/setting_values.c core/text.c)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_executable(fuzz ${harness} ${bootstrap} ${parsers})
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer-no-link)
target_link_libraries(fuzz PRIVATE partccl_internal)
set(replaced accept4 bind clock_gettime connect epoll_wait fopen getaddrinfo getentropy listen poll
  socket)
list(TRANSFORM replaced PREPEND LINKER:--wrap=)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer ${replaced})

foreach(target conf_file id member motions records root variable)
  add_test(NAME fuzz.${target} COMMAND fuzz -seed=1 -runs=1500 -max_len=160 -len_control=0
    -timeout=60 -verbosity=0 -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict)
  set_tests_properties(fuzz.${target} PROPERTIES TIMEOUT 120 ENVIRONMENT FUZZ_TARGET=${target})
endforeach()
