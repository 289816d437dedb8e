target_sources(partccl_objects PRIVATE partition.c)
