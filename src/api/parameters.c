// The settings, as a program sees them. Every call reads them anew, as an init would.
#include <inttypes.h>
#include <string.h>

#include "api/api.h"
#include "core/log.h"
#include "core/setting.h"

// A handle is the address of a row of the table.
static ncclResult_t setting_of(ncclParamHandle_t handle, const struct setting **setting) {
  for (size_t i = 0; i < setting_count; i++) {
    *setting = &settings[i];
    if (*setting == (const void *)handle) return ncclSuccess;
  }
  return FAIL(ncclInvalidArgument, "%p is not a handle from ncclParamBind", (void *)handle);
}

// Programs probe for keys, so a miss is no reason for a warning.
static const struct setting *setting_named(const char *key) {
  for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
    if (strcmp(key, setting->name) == 0) return setting;
    if (setting->older_name && strcmp(key, setting->older_name) == 0) return setting;
  }
  INFO(SUBSYS_ENV, "%s is not a setting of PartCCL", key);
  return NULL;
}

static const char *present_text(const struct setting *setting, char chars[SETTING_VALUE_BYTES]) {
  struct config config;
  config_load_quietly(&config);
  setting_format(setting, &config, chars);
  return chars;
}

// Gives the number in two's complement, if it lies within the bounds.
static ncclResult_t present_number(ncclParamHandle_t handle, int64_t lowest, uint64_t highest,
                                   uint64_t *number) {
  const struct setting *setting = NULL;
  TRY(setting_of(handle, &setting));
  if (setting->type == SETTING_TEXT) {
    return FAIL(ncclInvalidArgument, "%s is text; read it with ncclParamGetStr", setting->name);
  }
  struct config config;
  config_load_quietly(&config);
  const void *field = setting_field(setting, &config);
  if (setting->type == SETTING_COUNTER) {
    *number = *(const uint64_t *)field;
  } else {
    *number = setting->type == SETTING_FLAG ? *(const bool *)field : *(const int *)field;
  }
  const bool is_negative = setting->type != SETTING_COUNTER && (int64_t)*number < 0;
  if (is_negative ? (int64_t)*number >= lowest : *number <= highest) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "%s is %s%" PRIu64 ", which does not fit the type",
              setting->name, is_negative ? "-" : "", is_negative ? -*number : *number);
}

API(ncclResult_t, ncclParamBind, (ncclParamHandle_t * out, const char *key)) {
  REQUIRE_POINTER(out);
  REQUIRE_POINTER(key);
  const struct setting *setting = setting_named(key);
  if (!setting) return ncclInvalidArgument;
  *out = (ncclParamHandle_t)setting;
  return ncclSuccess;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define NUMBER_GETTER(name, type, lowest, highest)             \
  API(ncclResult_t, name, (ncclParamHandle_t h, type * out)) { \
    REQUIRE_POINTER(out);                                      \
    uint64_t number = 0;                                       \
    TRY(present_number(h, (lowest), (highest), &number));      \
    *out = (type)number;                                       \
    return ncclSuccess;                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

NUMBER_GETTER(ncclParamGetI8, int8_t, INT8_MIN, INT8_MAX)
NUMBER_GETTER(ncclParamGetI16, int16_t, INT16_MIN, INT16_MAX)
NUMBER_GETTER(ncclParamGetI32, int32_t, INT32_MIN, INT32_MAX)
NUMBER_GETTER(ncclParamGetI64, int64_t, INT64_MIN, INT64_MAX)
NUMBER_GETTER(ncclParamGetU8, uint8_t, 0, UINT8_MAX)
NUMBER_GETTER(ncclParamGetU16, uint16_t, 0, UINT16_MAX)
NUMBER_GETTER(ncclParamGetU32, uint32_t, 0, UINT32_MAX)
NUMBER_GETTER(ncclParamGetU64, uint64_t, 0, UINT64_MAX)

API(ncclResult_t, ncclParamGet, (ncclParamHandle_t h, void *out, int maxLen, int *len)) {
  REQUIRE_POINTER(out);
  REQUIRE_POINTER(len);
  const struct setting *setting = NULL;
  TRY(setting_of(h, &setting));
  struct config config;
  config_load_quietly(&config);
  const void *field = setting_field(setting, &config);
  const int bytes = (int)(setting->type == SETTING_TEXT ? strlen(field) + 1 : setting->field_bytes);
  *len = bytes <= maxLen ? bytes : 0;
  if (bytes > maxLen) {
    return FAIL(ncclInvalidArgument, "%s has %d bytes, and the buffer %d", setting->name, bytes,
                maxLen);
  }
  memcpy(out, field, bytes);
  return ncclSuccess;
}

API(ncclResult_t, ncclParamGetStr, (ncclParamHandle_t h, const char **out)) {
  static _Thread_local char chars[SETTING_VALUE_BYTES];
  REQUIRE_POINTER(out);
  const struct setting *setting = NULL;
  TRY(setting_of(h, &setting));
  *out = present_text(setting, chars);
  return ncclSuccess;
}

API(ncclResult_t, ncclParamGetParameter, (const char *key, const char **value, int *valueLen)) {
  static _Thread_local char chars[SETTING_VALUE_BYTES];
  REQUIRE_POINTER(key);
  REQUIRE_POINTER(value);
  REQUIRE_POINTER(valueLen);
  const struct setting *setting = setting_named(key);
  *value = setting ? present_text(setting, chars) : NULL;
  *valueLen = setting ? (int)strlen(*value) : 0;
  return setting ? ncclSuccess : ncclInvalidArgument;
}

API(ncclResult_t, ncclParamGetAllParameterKeys, (const char ***table, int *tableLen)) {
  static _Thread_local const char *keys[SETTINGS_MAX];
  REQUIRE_POINTER(table);
  REQUIRE_POINTER(tableLen);
  for (size_t i = 0; i < setting_count; i++) keys[i] = settings[i].name;
  *table = keys;
  *tableLen = (int)setting_count;
  return ncclSuccess;
}

API(void, ncclParamDumpAll, (void)) {
  struct config config;
  config_load(&config);
  for (size_t i = 0; i < setting_count; i++) {
    char value[SETTING_VALUE_BYTES];
    setting_format(&settings[i], &config, value);
    log_write_info("%s=%s", settings[i].name, value);
  }
}

API(void, ncclResetDebugInit, (void)) {
  struct config config;
  config_load(&config);
}

// NCCL exports it under this name too, though no header declares it.
__attribute__((alias("pncclResetDebugInit"))) void ncclResetDebugInitInternal(
    void);  // NOLINT(misc-use-internal-linkage)
