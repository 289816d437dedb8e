target_sources(partccl_objects PRIVATE
  deadlock.c issues.c losses.c scene.c standing.c trail.c watch.c wording.c)
