// One libFuzzer program for all targets. FUZZ_TARGET chooses.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/config.h"
#include "core/log.h"
#include "fuzz.h"

static const struct target {
  const char *name;
  void (*run)(struct span input);
} targets[] = {
    {"conf_file", fuzz_conf_file}, {"id", fuzz_id},           {"member", fuzz_member},
    {"motions", fuzz_motions},     {"records", fuzz_records}, {"root", fuzz_root},
    {"variable", fuzz_variable},
};

struct span take_span(struct span *input, size_t bytes) {
  const struct span taken = {input->chars, bytes < input->length ? bytes : input->length};
  *input = (struct span){input->chars + taken.length, input->length - taken.length};
  return taken;
}

void take(struct span *input, void *data, size_t bytes) {
  const struct span taken = take_span(input, bytes);
  memset(data, 0, bytes);
  memcpy(data, taken.chars, taken.length);
}

unsigned take_byte(struct span *input) {
  uint8_t byte = 0;
  take(input, &byte, 1);
  return byte;
}

void check(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "does not hold: %s\n", what);
  abort();
}

static const struct target *choose_target(void) {
  const char *wanted = getenv("FUZZ_TARGET");
  log_configure(&(struct config){.debug_level = DEBUG_NONE});
  for (size_t i = 0; wanted && i < sizeof targets / sizeof *targets; i++) {
    if (strcmp(wanted, targets[i].name) == 0) return &targets[i];
  }
  fprintf(stderr, "FUZZ_TARGET must name one of the targets in %s\n", __FILE__);
  _Exit(2);
}

// NOLINTNEXTLINE(misc-use-internal-linkage): libFuzzer calls it
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  static const struct target *target;
  if (!target) target = choose_target();
  target->run((struct span){(const char *)data, bytes});
  return 0;
}
