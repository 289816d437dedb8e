// partccl-info: shows the machine as PartCCL sees it, and tests the library on it.
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "facts.h"
#include "options.h"
#include "overview.h"
#include "self_test/job.h"
#include "self_test/rank.h"
#include "self_test/self_test.h"
#include "status.h"

// Mistakes in the settings are shown on standard error. The user's NCCL_DEBUG would send the log
// into our output, or overwrite the NCCL_DEBUG_FILE of an earlier run.
static void load_settings(struct config *config) {
  config_load_quietly(config);
  if (config->debug_level != DEBUG_UNSET) setenv("NCCL_DEBUG", "", 1);
  struct config without_log;
  config_load(&without_log);
}

static enum exit_status examine_machine(const struct options *options, json_t *facts) {
  struct config config;
  load_settings(&config);
  facts_add_machine(facts, &config);
  facts_add_versions(facts);
  facts_add_settings(facts, &config);
  if (options->self_test) return self_test_run(options, facts);
  return json_object_get(facts, "error") ? STATUS_FAILED : STATUS_GOOD;
}

int main(int argc, char **argv) {
  if (argc == 3 && strcmp(argv[1], JOB_CHILD_OPTION) == 0) return rank_main(argv[2]);
  const struct options options = options_parse(argc, argv);
  json_t *facts = json_object();
  enum exit_status status = STATUS_GOOD;
  if (options.status) {
    status_add(facts);
  } else {
    status = examine_machine(&options, facts);
  }

  if (options.json) {
    json_dumpf(facts, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    printf("\n");
  } else if (options.status) {
    status_print(facts, stdout);
  } else if (!options.self_test) {
    overview_print(facts, stdout);
  }
  json_decref(facts);
  if (fflush(stdout) != 0 || ferror(stdout)) errx(STATUS_FAILED, "cannot write the output");
  return status;
}
