#include "core/config.h"

#include <string.h>

#include "core/config_sources.h"
#include "core/log.h"
#include "core/setting.h"
#include "core/thread.h"

// A setting's own name wins over its older one, wherever each is written.
enum claim { UNCLAIMED, BY_OLDER_NAME, BY_NAME };

enum { SHOWN_VALUE_BYTES = 200 };

struct loader {
  struct config_reader reader;  // first, so that the reader's callback finds the rest
  void (*inform)(const char *format, ...) __attribute__((format(printf, 1, 2)));
  struct config *config;
  enum claim claims[SETTINGS_MAX];
  const char *claiming_files[SETTINGS_MAX];  // compared, never read
};

static enum claim claim_on(const struct setting *setting, struct span name) {
  if (span_equals(name, setting->name)) return BY_NAME;
  return setting->older_name && span_equals(name, setting->older_name) ? BY_OLDER_NAME : UNCLAIMED;
}

static void apply(struct loader *loader, const struct setting *setting,
                  const struct assignment *given) {
  setting_reset(setting, loader->config);
  if (given->value.length == 0) return;
  if (setting_parse(setting, given->value, loader->config)) {
    loader->inform("%.*s set by %s to %.*s", SPAN_ARGUMENTS(given->name), given->origin,
                   SPAN_ARGUMENTS(given->value));
    return;
  }
  char accepted[512] = "";
  struct text text = TEXT_IN(accepted);
  setting_describe(setting, &text);
  struct span shown = given->value;
  if (shown.length > SHOWN_VALUE_BYTES) shown.length = SHOWN_VALUE_BYTES;
  loader->reader.warn("%s: ignoring %.*s=%.*s; it takes %s", given->origin,
                      SPAN_ARGUMENTS(given->name), SPAN_ARGUMENTS(shown), accepted);
}

static void claim_setting(struct loader *loader, size_t index, enum claim claim,
                          const struct assignment *given) {
  if (claim > loader->claims[index]) {
    loader->claims[index] = claim;
    loader->claiming_files[index] = given->file;
    apply(loader, &settings[index], given);
  } else if (claim == loader->claims[index] && given->file &&
             given->file == loader->claiming_files[index]) {
    // The first line wins, as in NCCL; whoever knows the shell expects the last.
    loader->reader.warn("%s: ignoring %.*s, as an earlier line sets it", given->origin,
                        SPAN_ARGUMENTS(given->name));
  }
}

static bool has_prefix(struct span name, const char *prefix) {
  return span_skip(&name, prefix);
}

// The values stay out of the log: they are other software's, and may be secrets.
static void report_unknown(struct loader *loader, const struct assignment *given) {
  const bool is_ours = setting_has_own_prefix(given->name);
  const bool is_upstreams = has_prefix(given->name, "NCCL_") || has_prefix(given->name, "RCCL_");
  if (!is_ours && !is_upstreams && !given->file) return;

  const struct setting *meant = setting_resembling(given->name);
  if (meant && (is_ours || span_equals_any_case(given->name, meant->name))) {
    loader->reader.warn("%s: ignoring %.*s; did you mean %s?", given->origin,
                        SPAN_ARGUMENTS(given->name), meant->name);
  } else if (is_ours && given->file) {
    // In the environment it may be a build script's, such as PARTCCL_HOME.
    loader->reader.warn("%s: ignoring %.*s, as there is no such setting", given->origin,
                        SPAN_ARGUMENTS(given->name));
  } else {
    loader->inform("%.*s set by %s has no effect in PartCCL", SPAN_ARGUMENTS(given->name),
                   given->origin);
  }
}

static void assign(struct config_reader *reader, const struct assignment *given) {
  struct loader *loader = (struct loader *)reader;
  for (size_t i = 0; i < setting_count; i++) {
    const enum claim claim = claim_on(&settings[i], given->name);
    if (claim != UNCLAIMED) {
      claim_setting(loader, i, claim, given);
      return;
    }
  }
  report_unknown(loader, given);
}

static void reconcile_block_bounds(struct loader *loader) {
  struct config *config = loader->config;
  if (config->max_ctas == CONFIG_UNSET || config->min_ctas <= config->max_ctas) return;
  loader->reader.warn("NCCL_MIN_CTAS=%d is above NCCL_MAX_CTAS=%d, which wins", config->min_ctas,
                      config->max_ctas);
  config->min_ctas = config->max_ctas;
}

static void load(struct loader *loader) {
  memset(loader->config, 0, sizeof *loader->config);
  for (size_t i = 0; i < setting_count; i++) setting_reset(&settings[i], loader->config);
  config_read_sources(&loader->reader);
  reconcile_block_bounds(loader);
}

static void say_nothing(const char *format, ...) {
  (void)format;
}

void config_load_quietly(struct config *config) {
  load(&(struct loader){.reader = {assign, say_nothing}, .inform = say_nothing, .config = config});
}

void config_load(struct config *config) {
  // Twice, since the settings say where what is said about them goes.
  config_load_quietly(config);
  log_configure(config);
  threads_configure(config);
  load(&(struct loader){
      .reader = {assign, log_setting_warning}, .inform = log_setting_info, .config = config});
}
