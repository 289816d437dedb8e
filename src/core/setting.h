// The table of settings, which feeds parsing, logging and docs/configuration.md.
#ifndef PARTCCL_CORE_SETTING_H
#define PARTCCL_CORE_SETTING_H

#include "core/config.h"
#include "core/text.h"

enum setting_type {
  SETTING_FLAG,       // bool
  SETTING_INTEGER,    // int, from `minimum` to `maximum`; or the bits of any `choices`, joined by |
  SETTING_COUNTER,    // uint64_t
  SETTING_TEXT,       // char array
  SETTING_CHOICE,     // int: one of `choices`
  SETTING_SET,        // int: the bits of a list of `choices`
  SETTING_PROTOCOLS,  // int: such a list for each collective
};

struct setting_choice {
  const char *name;  // NULL ends the list
  int value;
};

struct setting {
  const char *name;
  const char *older_name;  // or NULL
  enum setting_type type;
  const char *default_value;  // NULL leaves an int CONFIG_UNSET and a text empty
  int minimum;
  int maximum;
  const struct setting_choice *choices;
  size_t field_offset;  // in struct config
  size_t field_bytes;
  const char *help;
};

enum { SETTINGS_MAX = 128, SETTING_VALUE_BYTES = CONFIG_PATH_BYTES };

extern const struct setting settings[];
extern const size_t setting_count;

void setting_reset(const struct setting *setting, struct config *config);
// Leaves the field alone if the value is bad.
bool setting_parse(const struct setting *setting, struct span value, struct config *config);
void *setting_field(const struct setting *setting, struct config *config);
// The value as it would be written in the environment, which is empty if it is unset.
void setting_format(const struct setting *setting, const struct config *config,
                    char chars[SETTING_VALUE_BYTES]);
// Says which values are good.
void setting_describe(const struct setting *setting, struct text *text);
// Whether the name starts with PARTCCL_, in either case, or is one slip from that.
bool setting_has_own_prefix(struct span name);
// The setting whose name the user probably meant, or NULL.
const struct setting *setting_resembling(struct span name);

#endif
