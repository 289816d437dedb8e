// partccl-run: runs a command with PartCCL preloaded. See docs/partccl-run.md.
#include "command.h"
#include "keeper.h"
#include "library.h"
#include "mps.h"
#include "options.h"

int main(int count, char **arguments) {
  const struct options options = options_parse(count, arguments);
  struct path library = library_find(options.library);
  if (options.share) set_variable("NCCL_MULTI_RANK_GPU_ENABLE", "1");

  const bool needs_link = !library_can_preload(&library);
  if (!options.mps && !needs_link) {
    library_preload(&library);
    command_become(options.command);
  }

  const struct keeper keeper = keeper_start(options.mps);
  if (needs_link) library = library_link(&library, keeper.directory.text);
  if (options.mps) mps_join(keeper.directory.text);
  library_preload(&library);
  const int status = command_supervise(options.command);
  keeper_dismiss(&keeper);
  command_end_like(status);
}
