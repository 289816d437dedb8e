add_executable(partccl-run children.c command.c keeper.c library.c main.c mps.c options.c)
file(RELATIVE_PATH libraries_from_programs
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(partccl-run PRIVATE INSTALLED_LIBRARIES="${libraries_from_programs}")
add_dependencies(partccl-run nccl rccl)
install(TARGETS partccl-run)
