target_sources(partccl_objects PRIVATE doors.c engines.c helper.c packets.c ship.c watch.c)
add_subdirectory(anvil)
