// The values that the library would use.
#include <stdlib.h>

#include "core/setting.h"
#include "facts.h"
#include "texts.h"

// Null if it is unset.
static json_t *describe_value(const struct config *config, const struct setting *setting) {
  char value[SETTING_VALUE_BYTES];
  setting_format(setting, config, value);
  return value[0] != '\0' ? json_of_text(value) : json_null();
}

static json_t *describe_setting(const struct config *config, const struct setting *setting) {
  struct config defaults;
  setting_reset(setting, &defaults);
  return json_pack("{ss so so ss}", "name", setting->name, "value", describe_value(config, setting),
                   "default", describe_value(&defaults, setting), "help", setting->help);
}

// Those that change which devices there are, or how ranks share them. The rest of the environment
// stays out of a report that is sent to others.
static json_t *describe_runtime_variables(void) {
  static const char *const names[] = {"ROCR_VISIBLE_DEVICES",
                                      "HIP_VISIBLE_DEVICES",
                                      "CUDA_VISIBLE_DEVICES",
                                      "GPU_DEVICE_ORDINAL",
                                      "HSA_ENABLE_IPC_MODE_LEGACY",
                                      "HSA_ENABLE_SDMA",
                                      "HSA_XNACK",
                                      "GPU_MAX_HW_QUEUES",
                                      "CUDA_DEVICE_MAX_CONNECTIONS",
                                      "CUDA_MPS_PIPE_DIRECTORY"};
  json_t *variables = json_object();
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char *value = getenv(names[i]);
    if (value) json_object_set_new(variables, names[i], json_of_text(value));
  }
  return variables;
}

void facts_add_settings(json_t *facts, const struct config *config) {
  json_t *all = json_array();
  for (size_t i = 0; i < setting_count; i++)
    json_array_append_new(all, describe_setting(config, &settings[i]));
  json_object_set_new(facts, "settings", all);
  json_object_set_new(facts, "runtime_variables", describe_runtime_variables());
}
