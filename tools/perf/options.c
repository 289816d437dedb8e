#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elements.h"
#include "fatal.h"
#include "operations.h"

const char *const buffer_kind_names[] = {"plain", "nccl", "registered", NULL};

enum value_kind { HELP, SWITCH, NUMBER, SIZE, NAMES, PATH, UNSUPPORTED };

struct flag {
  char letter;  // 0 if it has only the long form
  enum value_kind kind;
  const char *name;
  const char *help;
  size_t offset;
  int minimum;
  int maximum;
  const char *const *names;
};

enum {
  MANY = 1000000000,
  MAX_RANKS = 1024,
  FIRST_LONG_CODE = 256,
  HELP_COLUMN = 30,
  HELP_WIDTH = 100
};
static const double largest_size = 0x1p48;

#define AT(member) .offset = offsetof(struct options, member)
#define RANGE(least, most) .minimum = (least), .maximum = (most)

static const struct flag flags[] = {
    {0, NAMES, "operations", "run in turn on one communicator (the one in the program's name)",
     AT(operations), .names = operation_names},
    {'b', SIZE, "minbytes", "the first size (32M)", AT(min_bytes)},
    {'e', SIZE, "maxbytes", "the last size (32M)", AT(max_bytes)},
    {'i', SIZE, "stepbytes", "what is added to reach the next size (1M)", AT(step_bytes)},
    {'f', NUMBER, "stepfactor", "above 1, multiplies the size instead (1)", AT(step_factor),
     RANGE(1, 32768)},
    {'d', NAMES, "datatype", "the element types (float)", AT(types), .names = type_names},
    {'o', NAMES, "op", "the operators (sum)", AT(reductions), .names = reduction_names},
    {'r', NUMBER, "root", "the root, where there is one; -1 or `all`: each rank in turn (0)",
     AT(root), RANGE(EVERY_ROOT, MANY)},
    {'N', NUMBER, "run_cycles", "sweeps over the sizes; 0 never ends (1)", AT(cycles),
     RANGE(0, MANY)},
    {0, SWITCH, "out-of-place-only", "leaves out the calls in place", AT(out_of_place_only)},

    {'t', NUMBER, "nthreads", "threads in each process (1)", AT(threads), RANGE(1, MAX_RANKS)},
    {'g', NUMBER, "ngpus", "ranks that each thread drives (1)", AT(ranks_per_thread),
     RANGE(1, MAX_RANKS)},
    {0, SWITCH, "green", "cuts one GPU into a green context for each rank of the process",
     AT(green)},
    {'p', NUMBER, "parallel_init", "1: each thread creates its own ranks (0)", AT(parallel_init),
     RANGE(0, 1)},
    {'x', NUMBER, "cta_policy", "the communicator's CTAPolicy (unset)", AT(cta_policy),
     RANGE(0, 2)},
    {'y', NUMBER, "stream_null", "1: uses the NULL stream (0)", AT(null_stream), RANGE(0, 1)},
    {0, SWITCH, "mpi", "times MPI's own operation instead, on host buffers", AT(mpi)},

    {0, NAMES, "buffers", "from cudaMalloc, ncclMemAlloc, or that and ncclCommRegister (nccl)",
     AT(buffer_kinds), .names = buffer_kind_names},
    {'R', NUMBER, "local_register", "1: registers buffers of any kind; 2: as windows (0)",
     AT(register_buffers), RANGE(0, 2)},
    {'u', NUMBER, "unalign", "elements by which the buffers are shifted (0)", AT(misalignment),
     RANGE(0, MANY)},

    {'n', NUMBER, "iters", "iterations in a timed batch (20)", AT(iterations), RANGE(1, MANY)},
    {'m', NUMBER, "agg_iters", "calls in an iteration, as one group (1)", AT(calls_per_group),
     RANGE(1, MANY)},
    {0, NUMBER, "small-groups", "adds a row for groups of N calls of the first size (none)",
     AT(small_group_calls), RANGE(2, 10000)},
    {'w', NUMBER, "warmup_iters", "untimed iterations at each size (1)", AT(warm_up_iterations),
     RANGE(0, MANY)},
    {0, NUMBER, "batches", "reports the median of N batches, and implies -a 3 (1)", AT(batches),
     RANGE(1, 100000)},
    {0, NUMBER, "max-batch-ms", "cuts the iterations so that a batch takes about N ms (no limit)",
     AT(max_batch_ms), RANGE(0, MANY)},
    {'G', NUMBER, "cudagraph", "captures the iterations, and a batch replays them N times (0)",
     AT(graph_launches), RANGE(0, MANY)},
    {0, SIZE, "graph-max-bytes", "launches larger sizes directly, and implies -G 1",
     AT(graph_max_bytes)},
    {'z', NUMBER, "blocking", "2: waits for each iteration; 1 or 3: all ranks then meet too (0)",
     AT(blocking), RANGE(0, 3)},
    {'c', NUMBER, "check", "checked calls at each size (1)", AT(checks), RANGE(0, MANY)},
    {'T', NUMBER, "timeout", "seconds that init, or one size, may take (no limit)",
     AT(timeout_seconds), RANGE(0, MANY)},

    {'a', NUMBER, "average",
     "the time of 0: rank 0, 1: the mean, 2: the fastest, 3: the slowest (1)", AT(average),
     RANGE(0, 3)},
    {'C', NUMBER, "report_cputime", "1: shows the host's time to issue a call instead (0)",
     AT(report_host_time), RANGE(0, 1)},
    {'M', NUMBER, "memory", "0: leaves out the device memory that a rank takes (1)",
     AT(report_memory), RANGE(0, 1)},
    {0, SWITCH, "copy-rate", "also measures the device's copy rate, read plus written",
     AT(copy_rate)},
    {0, SWITCH, "empty-launch", "also times a kernel that does nothing, on all ranks (CUDA only)",
     AT(empty_launch)},
    {'J', PATH, "output_file", "also writes the results there, as JSON", AT(json_path)},
    {'h', HELP, "help", .help = "prints this text"},

    {'S', UNSUPPORTED, .name = "report_timestamps"},
    {'I', UNSUPPORTED, .name = "per_iter_timing"},
    {'K', UNSUPPORTED, .name = "per_iter_skip"},
    {'D', UNSUPPORTED, .name = "device_implementation"},
    {'V', UNSUPPORTED, .name = "device_cta_count"},
    {'H', UNSUPPORTED, .name = "host_rma_implementation"},
    {'U', UNSUPPORTED, .name = "tuning"},
};
enum { FLAG_COUNT = sizeof flags / sizeof *flags };

static const struct options defaults = {
    .min_bytes = 32 << 20,
    .max_bytes = 32 << 20,
    .step_bytes = 1 << 20,
    .step_factor = 1,
    .types = {1, {ncclFloat32}},
    .reductions = {1, {REDUCE_SUM}},
    .cycles = 1,
    .threads = 1,
    .ranks_per_thread = 1,
    .cta_policy = OPTION_UNSET,
    .buffer_kinds = {1, {BUFFERS_NCCL}},
    .iterations = 20,
    .calls_per_group = 1,
    .warm_up_iterations = 1,
    .batches = OPTION_UNSET,
    .graph_launches = OPTION_UNSET,
    .graph_max_bytes = SIZE_MAX,
    .checks = 1,
    .average = OPTION_UNSET,
    .report_memory = 1,
};

static bool takes_value(const struct flag *flag) {
  return flag->kind != HELP && flag->kind != SWITCH;
}

static void print_flag(const struct flag *flag) {
  static const char *const values[] = {[HELP] = "",      [SWITCH] = "",     [NUMBER] = " N",
                                       [SIZE] = " SIZE", [NAMES] = " LIST", [PATH] = " FILE"};
  int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
  width += printf("--%s%s", flag->name, values[flag->kind]);
  printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
  if (!flag->names) return;
  width = printf("%*s ", HELP_COLUMN, "");
  for (const char *const *name = flag->names; *name; name++) {
    if (width + (int)strlen(*name) >= HELP_WIDTH) width = printf("\n%*s ", HELP_COLUMN, "");
    width += printf(" %s", *name);
  }
  printf("\n");
}

static bool applies(const struct usage *usage, const struct flag *flag) {
  const char *const *name = usage->flags;
  while (name && *name && strcmp(*name, flag->name) != 0) name++;
  return !name || *name || flag->kind == HELP;
}

_Noreturn static void print_help(const struct usage *usage) {
  printf(
      "Usage: [mpirun -n PROCESSES] %s_perf [FLAG...]\n\n"
      "Times and checks the operation in the libnccl.so.2 that the loader finds, with nccl-tests'\n"
      "flags. LD_LIBRARY_PATH chooses another library, and PARTCCL_BACKEND the back "
      "end.\n"
      "There are PROCESSES x -t x -g ranks, which take the devices in turn. Ranks that share a\n"
      "partition need NCCL_MULTI_RANK_GPU_ENABLE=1.\n\n",
      usage->operation);
  for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
    if (flag->kind != UNSUPPORTED && applies(usage, flag)) print_flag(flag);
  }
  printf(
      "\nA SIZE is in bytes, and may end in K, M or G. A LIST is names with commas, or `all`.\n"
      "Exit status: 1 for wrong results, 2 for a bad command line, 3 for a failed call, 4 for a\n"
      "timeout.\n");
  exit(EXIT_SUCCESS);
}

static int parse_number(const struct flag *flag, const char *text) {
  if (flag->minimum == EVERY_ROOT && strcmp(text, "all") == 0) return EVERY_ROOT;
  char *end;
  const long number = strtol(text, &end, 0);
  if (end == text || *end || number < flag->minimum || number > flag->maximum) {
    fatal(EXIT_USAGE, "--%s takes a whole number from %d to %d, not '%s'", flag->name,
          flag->minimum, flag->maximum, text);
  }
  return (int)number;
}

static size_t parse_size(const struct flag *flag, const char *text) {
  static const char units[] = "KMG";
  char *end;
  double size = strtod(text, &end);
  const bool has_digits = end != text;
  const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  if (unit) {
    size *= 1024 << (10 * (unit - units));
    end++;
  }
  if (has_digits && !*end && size >= 0 && size <= largest_size) return (size_t)size;
  fatal(EXIT_USAGE, "--%s takes a size such as 512, 8K, 32M or 1G, not '%s'", flag->name, text);
}

static int find_name(const struct flag *flag, const char *text, size_t length) {
  for (int i = 0; flag->names[i]; i++) {
    if (strlen(flag->names[i]) == length && strncmp(flag->names[i], text, length) == 0) return i;
  }
  fatal(EXIT_USAGE, "--%s does not know '%.*s'; --help lists the names", flag->name, (int)length,
        text);
}

static struct choices parse_names(const struct flag *flag, const char *text) {
  struct choices choices = {0};
  if (strcmp(text, "all") == 0) {
    for (; flag->names[choices.count]; choices.count++)
      choices.values[choices.count] = choices.count;
    return choices;
  }
  do {
    if (choices.count == MAX_CHOICES) {
      fatal(EXIT_USAGE, "--%s takes at most %d names", flag->name, MAX_CHOICES);
    }
    const size_t length = strcspn(text, ",");
    choices.values[choices.count++] = find_name(flag, text, length);
    text += length;
  } while (*text++);
  return choices;
}

static void apply(const struct usage *usage, const struct flag *flag, const char *text,
                  struct options *options) {
  if (!applies(usage, flag)) fatal(EXIT_USAGE, "%s_perf has no --%s", usage->operation, flag->name);
  void *field = (char *)options + flag->offset;
  switch (flag->kind) {
    case HELP:
      print_help(usage);
    case SWITCH:
      *(bool *)field = true;
      break;
    case NUMBER:
      *(int *)field = parse_number(flag, text);
      break;
    case SIZE:
      *(size_t *)field = parse_size(flag, text);
      break;
    case NAMES:
      *(struct choices *)field = parse_names(flag, text);
      break;
    case PATH:
      *(const char **)field = text;
      break;
    case UNSUPPORTED:
      if (strcmp(text, "0") == 0) break;
      fatal(EXIT_USAGE, "nccl-tests' -%c (--%s) is not supported", flag->letter, flag->name);
  }
}

static int getopt_code(const struct flag *flag) {
  return flag->letter ? flag->letter : FIRST_LONG_CODE + (int)(flag - flags);
}

static const struct flag *flag_with_code(int code) {
  for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
    if (getopt_code(flag) == code) return flag;
  }
  // getopt_long has said what is wrong.
  fatal(EXIT_USAGE, "--help lists the flags");
}

static void read_flags(const struct usage *usage, int argc, char **argv, struct options *options) {
  struct option long_forms[FLAG_COUNT + 1] = {0};
  char letters[(2 * FLAG_COUNT) + 2] = "+";
  char *next_letter = letters + 1;
  for (int i = 0; i < FLAG_COUNT; i++) {
    const struct flag *flag = &flags[i];
    long_forms[i] = (struct option){flag->name, takes_value(flag), NULL, getopt_code(flag)};
    if (flag->letter) *next_letter++ = flag->letter;
    if (flag->letter && takes_value(flag)) *next_letter++ = ':';
  }
  for (int code; (code = getopt_long(argc, argv, letters, long_forms, NULL)) != -1;) {
    apply(usage, flag_with_code(code), optarg, options);
  }
  if (optind < argc) fatal(EXIT_USAGE, "'%s' is not a flag; --help lists them", argv[optind]);
}

static void refuse_if(bool condition, const char *reason) {
  if (condition) fatal(EXIT_USAGE, "%s", reason);
}

static void check_for_mpi(const struct options *options) {
  refuse_if(options->threads * options->ranks_per_thread > 1, "--mpi takes one rank a process");
  for (int i = 0; i < options->types.count; i++) {
    const ncclDataType_t type = (ncclDataType_t)options->types.values[i];
    if (type_in_mpi(type) == MPI_DATATYPE_NULL) {
      fatal(EXIT_USAGE, "MPI has no type %s", type_names[type]);
    }
    refuse_if(options->max_bytes / type_bytes(type) > INT_MAX, "--maxbytes is too large for MPI");
  }
  for (int i = 0; i < options->reductions.count; i++) {
    const enum reduction reduction = (enum reduction)options->reductions.values[i];
    if (reduction_in_mpi(reduction) == MPI_OP_NULL) {
      fatal(EXIT_USAGE, "MPI has no operator %s", reduction_names[reduction]);
    }
  }
}

static void check(const struct options *options) {
  if (options->min_bytes > options->max_bytes) {
    fatal(EXIT_USAGE, "--minbytes (%zu) is above --maxbytes (%zu)", options->min_bytes,
          options->max_bytes);
  }
  refuse_if(options->step_factor == 1 && options->step_bytes == 0, "--stepbytes cannot be 0");
  refuse_if(options->graph_launches && options->blocking, "a graph cannot hold the waits of -z");
  refuse_if(options->graph_launches && options->null_stream,
            "the NULL stream of -y cannot be captured in a graph");
  if (options->mpi) check_for_mpi(options);
}

struct options options_parse(const struct usage *usage, int argc, char **argv) {
  struct options options = defaults;
  options.command = argv;
  read_flags(usage, argc, argv, &options);
  if (options.average == OPTION_UNSET) {
    options.average = options.batches == OPTION_UNSET ? AVERAGE_MEAN : AVERAGE_SLOWEST;
  }
  if (options.batches == OPTION_UNSET) options.batches = 1;
  if (options.graph_launches == OPTION_UNSET) {
    options.graph_launches = options.graph_max_bytes != SIZE_MAX;
  }
  check(&options);
  return options;
}

size_t options_buffer_bytes(const struct options *options) {
  const size_t small_group = (size_t)options->small_group_calls * options->min_bytes;
  return small_group > options->max_bytes ? small_group : options->max_bytes;
}

size_t options_next_size(const struct options *options, size_t bytes) {
  if (options->step_factor == 1) return bytes + options->step_bytes;
  return bytes == 0 ? 1 : bytes * (size_t)options->step_factor;
}
