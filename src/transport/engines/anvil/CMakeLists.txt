target_sources(partccl_objects PRIVATE anvil.c)
