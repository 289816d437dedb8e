// What happens when resources run out, and that nothing is left behind.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"
#include "tests.h"

static const char usage[] =
    "Usage: resources_test [--thorough] [--seed=N] [--seconds=N] [--jobs=N] NAME...\n"
    "Runs the tests whose names, such as sweep/all/3, start with a NAME.\n"
    "  --thorough   every failure in turn, 1,000 cycles of each kind, and stops of over two "
    "minutes\n"
    "  --seed=N     chooses the failures and kills otherwise\n"
    "  --seconds=N  limits a sweep that is not thorough\n"
    "  --jobs=N     how many tests run at once\n";

static const struct test {
  const char *name;
  void (*run)(int variant);
  int variants;
} tests[] = {
    // These measure time, and so come before the busy ones.
    {"waits", test_wait, WAITS},
    {"waits/third-rank-dies", test_death_beside_a_stop, 2},
    {"waits/many-offers", test_abort_amid_offers, 1},
    {"waits/blame", test_blame, 1},
    {"children/hide-no-death", test_children_hide_no_death, 1},
    {"sweep/all", test_sweep, SWEEPS},
    {"sweep/first-use", test_first_use, FIRST_USE_SWEEPS},
    {"device-sweep/all", test_device_sweep, DEVICE_SWEEPS},
    {"device-sweep/first-use", test_device_first_use, 1},
    {"children/break-nothing", test_children_break_nothing, 1},
    {"children/signals", test_signals, 1},
    {"cycles", test_cycles, CYCLES},
    {"limits/group", test_group_limit, 1},
    {"limits/file-size", test_file_size_limit, 1},
    {"confined/kills", test_kills, 1},
    {"confined/shared-memory", test_shared_memory, 3},
    {"confined/containers", test_containers, 1},
};

struct options options = {.seconds = SANITIZED ? 1 : 2};
char test_name[TEXT_BYTES];

static int most_running = WAITS + 1;
static int running;
static int passed;
static int failed;
static int skipped;

// Children that are forked beside threads start threads of their own.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
const char *__tsan_default_options(void) {
  return "die_after_fork=0";
}

static void await_one(void) {
  int status = 0;
  wait(&status);
  running--;
  if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED) {
    skipped++;
  } else {
    (*(status == 0 ? &passed : &failed))++;
  }
}

static void start(const struct test *test, int variant) {
  if (running == most_running) await_one();
  const pid_t pid = fork();
  CHECK(pid >= 0);
  running++;
  if (pid > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int64_t begin = now();
  test->run(variant);
  dprintf(STDOUT_FILENO, "ok %s (%.1f s)\n", test_name, (double)(now() - begin) / SECOND);
  _exit(0);
}

static const char *after(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static int number_after(const char *word, const char *prefix, int otherwise) {
  return after(word, prefix) ? (int)strtol(after(word, prefix), NULL, 10) : otherwise;
}

// A name matches up to a slash, so that waits/1 is not waits/10.
static bool is_wanted(char **words) {
  for (; *words; words++) {
    const char *rest = after(test_name, *words);
    if (rest && (*rest == '\0' || *rest == '/')) return true;
  }
  return false;
}

int main(int count, char **words) {
  for (int i = 1; i < count; i++) {
    options.is_thorough |= strcmp(words[i], "--thorough") == 0;
    options.seed = number_after(words[i], "--seed=", (int)options.seed);
    options.seconds = number_after(words[i], "--seconds=", options.seconds);
    most_running = number_after(words[i], "--jobs=", most_running);
  }
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_DEBUG", "NONE", 0);
  setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 1);
  for (const struct test *test = tests; test < tests + (sizeof tests / sizeof *tests); test++) {
    for (int variant = 0; variant < test->variants; variant++) {
      snprintf(test_name, sizeof test_name, "%s/%d", test->name, variant);
      if (is_wanted(words + 1)) start(test, variant);
    }
  }
  while (running > 0) await_one();
  if (passed + failed + skipped == 0) {
    fputs(usage, stderr);
    return 2;
  }
  printf("%d passed, %d failed, %d skipped; seed %u\n", passed, failed, skipped, options.seed);
  if (failed > 0) return 1;
  return skipped > 0 ? EXIT_SKIPPED : 0;
}
