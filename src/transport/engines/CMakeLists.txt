target_sources(partccl_objects PRIVATE engines.c helper.c proxy.c ship.c watch.c)
add_subdirectory(anvil)
