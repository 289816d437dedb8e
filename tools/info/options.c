#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "self_test/cases.h"
#include "self_test/job.h"

enum { DEFAULT_TIME_LIMIT_SECONDS = 120, MOST_TIME_LIMIT_SECONDS = 86400, KIB = 1024 };

static void print_help(void) {
  printf(
      "Usage: partccl-info [--json] [--status | --self-test [OPTION]...]\n"
      "\n"
      "Shows the machine's packages, partitions, engines and NUMA nodes, and PartCCL's settings.\n"
      "\n"
      "  --json          prints JSON in place of text\n"
      "  --status        shows your live communicators instead, and who waits for whom\n"
      "  --self-test     runs, checks and times every algorithm and transport, and writes a "
      "report\n"
      "  --help          prints this\n"
      "\n"
      "Options of --self-test:\n"
      "  --report FILE   where the report goes (partccl-report-DATE-TIME.txt)\n"
      "  --ranks N       2 to %d (one on each device, and at least 2)\n"
      "  --only PATTERN  the cases to run, as in 'processes/*' (all)\n"
      "  --max-kib N     leaves out larger messages (%zu)\n"
      "  --time-limit S  seconds after which a case counts as hung (%d)\n"
      "\n"
      "Exit status: 0 if all is well, 1 after a failure, 2 for a bad command line, and 3 if no "
      "case\n"
      "failed but some fell back to another path.\n",
      JOB_MAX_RANKS, job_sizes[JOB_SIZE_COUNT - 1] / KIB, DEFAULT_TIME_LIMIT_SECONDS);
}

static int parse_number(const char *option, long least, long most) {
  char *end = NULL;
  const long number = strtol(optarg, &end, 10);
  if (end == optarg || *end != '\0' || number < least || number > most) {
    errx(STATUS_BAD_USAGE, "--%s takes a number from %ld to %ld, not '%s'", option, least, most,
         optarg);
  }
  return (int)number;
}

static void take(struct options *options, const struct option *option) {
  switch (option->val) {
    case 'j':
      options->json = true;
      break;
    case 'w':
      options->status = true;
      break;
    case 's':
      options->self_test = true;
      break;
    case 'f':
      options->report = optarg;
      break;
    case 'r':
      options->ranks = parse_number(option->name, 2, JOB_MAX_RANKS);
      break;
    case 'o':
      if (!cases_include(optarg)) errx(STATUS_BAD_USAGE, "no case matches '%s'", optarg);
      options->only = optarg;
      break;
    case 'm':
      options->max_bytes = (size_t)parse_number(option->name, 1, INT32_MAX) * KIB;
      break;
    case 't':
      options->time_limit_seconds = parse_number(option->name, 1, MOST_TIME_LIMIT_SECONDS);
      break;
    default:
      print_help();
      exit(STATUS_GOOD);
  }
}

struct options options_parse(int argc, char **argv) {
  // Those that take a value belong to the self-test.
  static const struct option known[] = {{"json", no_argument, NULL, 'j'},
                                        {"status", no_argument, NULL, 'w'},
                                        {"self-test", no_argument, NULL, 's'},
                                        {"help", no_argument, NULL, 'h'},
                                        {"report", required_argument, NULL, 'f'},
                                        {"ranks", required_argument, NULL, 'r'},
                                        {"only", required_argument, NULL, 'o'},
                                        {"max-kib", required_argument, NULL, 'm'},
                                        {"time-limit", required_argument, NULL, 't'},
                                        {0}};
  struct options options = {
      .only = "*", .time_limit_seconds = DEFAULT_TIME_LIMIT_SECONDS, .max_bytes = SIZE_MAX};
  const char *of_self_test = NULL;
  for (int index = 0, found; (found = getopt_long(argc, argv, "", known, &index)) != -1;) {
    if (found == '?') errx(STATUS_BAD_USAGE, "--help lists the options");
    take(&options, &known[index]);
    if (known[index].has_arg) of_self_test = known[index].name;
  }
  if (optind < argc) errx(STATUS_BAD_USAGE, "unexpected argument '%s'", argv[optind]);
  if (of_self_test && !options.self_test)
    errx(STATUS_BAD_USAGE, "--%s needs --self-test", of_self_test);
  if (options.status && options.self_test)
    errx(STATUS_BAD_USAGE, "--status and --self-test exclude each other");
  return options;
}
