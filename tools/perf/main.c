#include "collective.h"
#include "run.h"
#include "sweep.h"

int main(int argc, char **argv) {
  const struct options options = options_parse(&(struct usage){collective.name, NULL}, argc, argv);
  return run_workers(&options, sweep_run);
}
