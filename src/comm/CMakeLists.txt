target_sources(partccl_objects PRIVATE
  admission.c assembly.c endings.c family.c forming.c gin.c health.c init.c options.c rounds.c
  suspension.c)
add_subdirectory(bootstrap)
