# flavor.c is left out: each library has a build of its own.
target_sources(partccl_objects PRIVATE
  config.c
  config_sources.c
  error.c
  log.c
  log_output.c
  setting_spelling.c
  setting_table.c
  setting_values.c
  text.c
  thread.c)
