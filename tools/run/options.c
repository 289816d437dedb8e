#include "options.h"

#include <getopt.h>

#include "run.h"

static const char help[] =
    "Usage: partccl-run [--share] [--mps] [--library WHICH] [--] COMMAND [ARGUMENT]...\n"
    "\n"
    "Runs COMMAND, such as mpirun or torchrun, with PartCCL in the place of NCCL or RCCL.\n"
    "\n"
    "  --share          lets ranks share a GPU or a partition (NCCL_MULTI_RANK_GPU_ENABLE=1)\n"
    "  --mps            runs a private MPS daemon, so that processes that share an NVIDIA GPU run\n"
    "                   side by side instead of in turns\n"
    "  --library WHICH  nccl, rccl, or the path of a library (the one for this machine's GPU)\n"
    "  --help           prints this\n"
    "\n"
    "Exit status: the command's; 125 if partccl-run fails, 126 if the command cannot be run, and\n"
    "127 if it is not found.\n";

struct options options_parse(int count, char **arguments) {
  static const struct option known[] = {{"share", no_argument, NULL, 's'},
                                        {"mps", no_argument, NULL, 'm'},
                                        {"library", required_argument, NULL, 'l'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  struct options options = {0};
  int option = 0;
  // The plus leaves everything from the first other word on to the command.
  while ((option = getopt_long(count, arguments, "+h", known, NULL)) != -1) {
    switch (option) {
      case 's':
        options.share = true;
        break;
      case 'm':
        options.mps = true;
        break;
      case 'l':
        options.library = optarg;
        break;
      case 'h':
        fputs(help, stdout);
        exit(0);
      default:
        errx(STATUS_OWN_FAILURE, "see --help");
    }
  }
  if (optind >= count) errx(STATUS_OWN_FAILURE, "no command was given; see --help");
  options.command = arguments + optind;
  return options;
}
