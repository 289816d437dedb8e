target_sources(partccl_objects PRIVATE admission.c health.c init.c options.c)
add_subdirectory(bootstrap)
