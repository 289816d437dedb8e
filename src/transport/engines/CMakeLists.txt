add_subdirectory(anvil)
