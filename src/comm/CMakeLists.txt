target_sources(partccl_objects PRIVATE admission.c forming.c gin.c health.c init.c options.c)
target_sources(partccl_objects PRIVATE rounds.c suspension.c)
add_subdirectory(bootstrap)
