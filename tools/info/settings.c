// The values that the library would use.
#include <inttypes.h>
#include <stdlib.h>

#include "core/setting.h"
#include "facts.h"
#include "texts.h"

static const void *field_in(const struct config *config, const struct setting *setting) {
  return (const char *)config + setting->field_offset;
}

static json_t *describe_choice(const struct setting_choice *choice, int value) {
  while (choice->name && choice->value != value) choice++;
  return choice->name ? json_string(choice->name) : json_null();
}

static json_t *describe_set(const struct setting_choice *choice, int bits) {
  char names[256] = "";
  struct text text = TEXT_IN(names);
  for (; choice->name; choice++) {
    if (choice->value == 0 || (choice->value & ~bits) != 0) continue;
    text_append(&text, "%s%s", text.length > 0 ? "," : "", choice->name);
  }
  return json_string(names);
}

// As it would be written in the environment, or null if it is unset.
static json_t *describe_value(const struct config *config, const struct setting *setting) {
  const void *field = field_in(config, setting);
  switch (setting->type) {
    case SETTING_FLAG:
      return json_sprintf("%d", *(const bool *)field);
    case SETTING_INTEGER:
      if (!setting->default_value && *(const int *)field == CONFIG_UNSET) return json_null();
      return json_sprintf("%d", *(const int *)field);
    case SETTING_COUNTER:
      return json_sprintf("%" PRIu64, *(const uint64_t *)field);
    case SETTING_TEXT:
      return *(const char *)field ? json_of_text(field) : json_null();
    case SETTING_CHOICE:
      return describe_choice(setting->choices, *(const int *)field);
    case SETTING_SET:
    case SETTING_PROTOCOLS:
      return describe_set(setting->choices, *(const int *)field);
  }
  return json_null();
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
