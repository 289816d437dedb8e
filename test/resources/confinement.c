// Jobs in namespaces of their own, where all that they leave can be seen.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "holdings.h"
#include "scenario.h"
#include "tests.h"

static const char *const scratch_directories[] = {"/dev/shm", "/tmp", "/run"};
enum { SCRATCH_DIRECTORIES = sizeof scratch_directories / sizeof *scratch_directories };

static void mount_empty(const char *directory, const char *size) {
  CHECK(mount("tmpfs", directory, "tmpfs", 0, size) == 0);
}

static void mount_scratch_directories(void) {
  for (int i = 0; i < SCRATCH_DIRECTORIES; i++) mount_empty(scratch_directories[i], "size=1m");
}

// Leaves this process with only loopback, and with empty places for files.
static void confine(void) {
  if (unshare(CLONE_NEWNS | CLONE_NEWNET) != 0 ||
      mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) {
    dprintf(STDOUT_FILENO, "skipped %s: it needs the privilege to make namespaces\n", test_name);
    _exit(EXIT_SKIPPED);
  }
  const int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  CHECK(handle >= 0 &&
        ioctl(handle, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0);
  close(handle);
  mount_scratch_directories();
  CHECK(chdir("/tmp") == 0);
  unsetenv("NCCL_SOCKET_IFNAME");
}

static void live_once(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  scenario_run(&driver, STEPS);
  scenario_end(&driver, false);
}

static void live_for_ever(int number) {
  for (;;) live_once(number);
}

// All stop first, so that none sees another's death and tidies up.
void test_kills(int variant) {
  (void)variant;
  enum { PROCESSES = 3, BARRIERS_IN_A_LIFE = 2 * STEPS };
  confine();
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  unsigned seed = options.seed;
  for (int left = options.is_thorough ? 200 : 8; left > 0; left--) {
    job_start((struct layout){PROCESSES, 1, 1}, NULL, live_for_ever);
    const unsigned arrivals = rand_r(&seed) % (BARRIERS_IN_A_LIFE * PROCESSES);
    while (job->arrivals < arrivals && !job->has_failed) pause_for(MILLISECOND / 10);
    pause_for(rand_r(&seed) % MILLISECOND);
    for (int process = 0; process < PROCESSES; process++) kill(job->pids[process], SIGSTOP);
    for (int process = 0; process < PROCESSES; process++)
      CHECK(waitpid(job->pids[process], NULL, WUNTRACED) > 0);
    for (int process = 0; process < PROCESSES; process++) kill(job->pids[process], SIGKILL);
    job_finish(true);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    for (int i = 0; i < SCRATCH_DIRECTORIES; i++)
      CHECK(count_entries(scratch_directories[i], NULL) == 0);
    CHECK(!find_in_file("/proc/self/net/unix", "partccl", NULL));
  }
}

static void write_file(const char *path, const char *text) {
  const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  CHECK(file >= 0 && write(file, text, strlen(text)) > 0);
  close(file);
}

static void run_out_of_shared_memory(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  ration_back_memory_by("/dev/shm");
  enum step step = 0;
  while (step < STEPS && step_take(&driver, step)) step++;
  bool names_cause = false;
  for (int i = 0; i < job->driver_count; i++)
    names_cause |= strstr(job->outcomes[i].text, "No space left") != NULL;
  CHECK(step == STEPS || names_cause);
  if (number == 0) job->moment = step;
  scenario_end(&driver, true);
}

// A small file system stands in for a host that does not overcommit, and has little left.
static void grow_until_all_fits(void) {
  write_file("/tmp/strict", "2\n");
  CHECK(mount("/tmp/strict", "/proc/sys/vm/overcommit_memory", NULL, MS_BIND, NULL) == 0);
  int kibibytes = 64;
  do {
    char size[TEXT_BYTES];
    snprintf(size, sizeof size, "size=%dk", kibibytes);
    mount_empty("/dev/shm", size);
    job_run((struct layout){2, 1, 1}, run_out_of_shared_memory);
    CHECK(kibibytes > 64 || job->moment == STEP_INIT);
    kibibytes += kibibytes < 4096 ? 4096 : kibibytes / 3;
  } while (job->moment < STEPS);
}

void test_shared_memory(int variant) {
  enum { FULL, MISSING, EXHAUSTED };
  confine();
  if (variant == EXHAUSTED) {
    grow_until_all_fits();
    return;
  }
  if (variant == FULL) {
    mount_empty("/dev/shm", "size=4k");
    write_file("/dev/shm/filler", "one page");
  } else {
    mount_empty("/dev", "size=4k");
  }
  job_run((struct layout){2, 1, 1}, live_once);
}

#define DENY(call)                                       \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

static void deny_access_to_other_processes(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      DENY(ptrace),
      DENY(pidfd_open),
      DENY(pidfd_getfd),
      DENY(process_vm_readv),
      DENY(process_vm_writev),
      DENY(kcmp),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  CHECK(syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno == EPERM);
}

// Returns in a new process, which has the number 1 like every other rank's.
static void enter_container(void) {
  CHECK(unshare(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC) == 0);
  const pid_t inner = fork();
  CHECK(inner >= 0);
  int status = -1;
  if (inner > 0) _exit(waitpid(inner, &status, 0) != inner || status != 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  CHECK(getpid() == 1 && mount("proc", "/proc", "proc", 0, NULL) == 0);
  mount_scratch_directories();
  deny_access_to_other_processes();
}

static void live_and_lose_a_rank(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  scenario_run(&driver, STEP_FINALIZE);
  // Long enough for the ranks to look whether the others live.
  pause_for(SECOND / 2);
  CHECK(step_take(&driver, STEP_SMALL));
  if (number == 2) _exit(0);
  CHECK(step_try(&driver, STEP_SMALL) == ncclRemoteError &&
        strstr(ncclGetLastError(NULL), "rank 2"));
  scenario_end(&driver, true);
}

void test_containers(int variant) {
  (void)variant;
  confine();
  job_start((struct layout){3, 1, 1}, enter_container, live_and_lose_a_rank);
  job_finish(false);
}
