// One program under a name for each operation.
#include <errno.h>
#include <string.h>

#include "operations.h"
#include "run.h"
#include "sweep.h"

static enum operation_id operation_in(const char *program) {
  for (int i = 0; i < OPERATION_COUNT; i++) {
    const size_t length = strlen(operation_names[i]);
    if (strncmp(program, operation_names[i], length) == 0 &&
        strncmp(program + length, "_perf", strlen("_perf")) == 0) {
      return (enum operation_id)i;
    }
  }
  return ALL_REDUCE;
}

int main(int argc, char **argv) {
  const enum operation_id operation = operation_in(program_invocation_short_name);
  struct options options =
      options_parse(&(struct usage){operation_names[operation], NULL}, argc, argv);
  if (options.operations.count == 0) options.operations = (struct choices){1, {(int)operation}};
  return run_workers(&options, sweep_run);
}
