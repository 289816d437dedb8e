// The syntax of each type of setting.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/setting.h"

// Takes C's prefixes, as NCCL does.
static bool parse_counter(struct span value, uint64_t *number) {
  char digits[32];
  if (!span_copy(value, digits, sizeof digits) || digits[0] == '-') return false;
  char *end = NULL;
  errno = 0;
  const uint64_t parsed = strtoull(digits, &end, 0);
  if (errno != 0 || end == digits || *end != '\0') return false;
  *number = parsed;
  return true;
}

static bool parse_integer(struct span value, int minimum, int maximum, int *number) {
  uint64_t parsed = 0;
  const int64_t sign = span_skip(&value, "-") ? -1 : 1;
  if (!parse_counter(value, &parsed) || parsed > UINT32_MAX) return false;
  const int64_t with_sign = sign * (int64_t)parsed;
  if (with_sign < minimum || with_sign > maximum) return false;
  *number = (int)with_sign;
  return true;
}

static bool parse_flag(struct span value, bool *flag) {
  int number = 0;
  if (!parse_integer(value, 0, 1, &number)) return false;
  *flag = number != 0;
  return true;
}

static bool parse_choice(struct span value, const struct setting_choice *choices, int *chosen) {
  for (; choices->name; choices++) {
    if (span_equals_any_case(value, choices->name)) {
      *chosen = choices->value;
      return true;
    }
  }
  return false;
}

static int all_bits(const struct setting_choice *choices) {
  int bits = 0;
  for (; choices->name; choices++) bits |= choices->value;
  return bits;
}

static bool parse_bits(struct span list, char separator, const struct setting_choice *choices,
                       int *set) {
  int bits = 0;
  while (list.length > 0) {
    const struct span item = span_trim(span_split(&list, separator));
    int bit = 0;
    if (item.length > 0 && !parse_choice(item, choices, &bit)) return false;
    bits |= bit;
  }
  *set = bits;
  return true;
}

static bool parse_set(struct span list, const struct setting_choice *choices, int *set) {
  list = span_trim(list);
  const bool inverted = span_skip(&list, "^");
  int bits = 0;
  if (!parse_bits(list, ',', choices, &bits)) return false;
  *set = inverted ? all_bits(choices) & ~bits : bits;
  return true;
}

// "LIST;collective:LIST;...": only the first list may be for all collectives.
static bool parse_protocols(struct span value, const struct setting_choice *choices, int *set) {
  static const struct setting_choice collectives[] = {
      {"AllReduce", true},  {"Broadcast", false},     {"Reduce", false},
      {"AllGather", false}, {"ReduceScatter", false}, {0},
  };
  int for_all_reduce = all_bits(choices);
  for (bool first = true; value.length > 0; first = false) {
    struct span entry = span_trim(span_split(&value, ';'));
    if (entry.length == 0) continue;
    int applies = true;
    if (span_contains(entry, ':')) {
      if (!parse_choice(span_trim(span_split(&entry, ':')), collectives, &applies)) return false;
    } else if (!first) {
      return false;
    }
    int bits = 0;
    if (!parse_set(entry, choices, &bits)) return false;
    if (applies) for_all_reduce = bits;
  }
  if (for_all_reduce == 0) return false;
  *set = for_all_reduce;
  return true;
}

void *setting_field(const struct setting *setting, struct config *config) {
  return (char *)config + setting->field_offset;
}

bool setting_parse(const struct setting *setting, struct span value, struct config *config) {
  void *field = setting_field(setting, config);
  switch (setting->type) {
    case SETTING_FLAG:
      return parse_flag(value, field);
    case SETTING_INTEGER:
      return parse_integer(value, setting->minimum, setting->maximum, field) ||
             (setting->choices && parse_bits(value, '|', setting->choices, field));
    case SETTING_COUNTER:
      return parse_counter(value, field);
    case SETTING_TEXT:
      return span_copy(value, field, setting->field_bytes);
    case SETTING_CHOICE:
      return parse_choice(value, setting->choices, field);
    case SETTING_SET:
      return parse_set(value, setting->choices, field);
    case SETTING_PROTOCOLS:
      return parse_protocols(value, setting->choices, field);
  }
  return false;
}

void setting_reset(const struct setting *setting, struct config *config) {
  void *field = setting_field(setting, config);
  memset(field, 0, setting->field_bytes);
  if (setting->default_value) {
    setting_parse(setting, span_of(setting->default_value), config);
  } else if (setting->type == SETTING_INTEGER || setting->type == SETTING_CHOICE) {
    *(int *)field = CONFIG_UNSET;
  }
}

static void describe_choices(const struct setting_choice *choices, struct text *text) {
  text_append(text, "%s", choices->name);
  for (choices++; choices->name; choices++) {
    text_append(text, "%s%s", choices[1].name ? ", " : " or ", choices->name);
  }
}

static void describe_set(const struct setting_choice *choices, struct text *text) {
  text_append(text, "a comma list of ");
  describe_choices(choices, text);
  text_append(text, ", which a leading ^ inverts");
}

void setting_describe(const struct setting *setting, struct text *text) {
  switch (setting->type) {
    case SETTING_FLAG:
      text_append(text, "0 or 1");
      break;
    case SETTING_INTEGER:
      text_append(text, "%d to %d", setting->minimum, setting->maximum);
      if (!setting->choices) break;
      text_append(text, ", or names joined by |: ");
      describe_choices(setting->choices, text);
      break;
    case SETTING_COUNTER:
      text_append(text, "0 to 2^64 - 1");
      break;
    case SETTING_TEXT:
      text_append(text, "text of up to %zu bytes", setting->field_bytes - 1);
      break;
    case SETTING_CHOICE:
      describe_choices(setting->choices, text);
      break;
    case SETTING_SET:
      describe_set(setting->choices, text);
      break;
    case SETTING_PROTOCOLS:
      describe_set(setting->choices, text);
      text_append(text, ", leaving at least one; ;allreduce:LIST replaces it");
      break;
  }
}

static void format_choice(const struct setting_choice *choice, int value, struct text *text) {
  while (choice->name && choice->value != value) choice++;
  if (choice->name) text_append(text, "%s", choice->name);
}

static void format_set(const struct setting_choice *choice, int bits, struct text *text) {
  for (; choice->name; choice++) {
    if (choice->value == 0 || (choice->value & ~bits) != 0) continue;
    text_append(text, "%s%s", text->length > 0 ? "," : "", choice->name);
  }
}

void setting_format(const struct setting *setting, const struct config *config,
                    char chars[SETTING_VALUE_BYTES]) {
  const void *field = setting_field(setting, (struct config *)config);
  chars[0] = '\0';
  struct text text = {chars, SETTING_VALUE_BYTES, 0};
  switch (setting->type) {
    case SETTING_FLAG:
      text_append(&text, "%d", *(const bool *)field);
      break;
    case SETTING_INTEGER:
      if (setting->default_value || *(const int *)field != CONFIG_UNSET) {
        text_append(&text, "%d", *(const int *)field);
      }
      break;
    case SETTING_COUNTER:
      text_append(&text, "%" PRIu64, *(const uint64_t *)field);
      break;
    case SETTING_TEXT:
      text_append(&text, "%s", (const char *)field);
      break;
    case SETTING_CHOICE:
      format_choice(setting->choices, *(const int *)field, &text);
      break;
    case SETTING_SET:
    case SETTING_PROTOCOLS:
      format_set(setting->choices, *(const int *)field, &text);
      break;
  }
}
