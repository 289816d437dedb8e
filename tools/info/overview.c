#include "overview.h"

#include "texts.h"
#include "tree.h"

enum { NAME_WIDTH = 32 };

static void print_pairs(const char *title, json_t *pairs, FILE *out) {
  if (json_object_size(pairs) > 0) fprintf(out, "\n%s\n", title);
  const char *name = NULL;
  json_t *value = NULL;
  json_object_foreach(pairs, name, value) {
    fprintf(out, "  %-*s %s\n", NAME_WIDTH, name, json_string_value(value));
  }
}

static const char *or_unset(const json_t *value) {
  return json_is_string(value) ? json_string_value(value) : "unset";
}

static void print_settings(const json_t *settings, FILE *out) {
  fprintf(out, "\nSettings\n");
  for (size_t i = 0; i < json_array_size(settings); i++) {
    const json_t *setting = json_array_get(settings, i);
    const json_t *value = json_object_get(setting, "value");
    const json_t *usual = json_object_get(setting, "default");
    fprintf(out, "  %-*s %s", NAME_WIDTH, text_at(setting, "name"), or_unset(value));
    if (!json_equal(value, usual)) fprintf(out, "  (default: %s)", or_unset(usual));
    fprintf(out, "\n");
  }
}

void overview_print(const json_t *facts, FILE *out) {
  tree_print(facts, out);
  print_pairs("Versions", json_object_get(facts, "versions"), out);
  print_settings(json_object_get(facts, "settings"), out);
  print_pairs("Variables of the GPU's runtime", json_object_get(facts, "runtime_variables"), out);
}
