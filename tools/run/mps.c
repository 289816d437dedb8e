#include "mps.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include "children.h"
#include "run.h"

#define CONTROL "nvidia-cuda-mps-control"
#define LONGEST_SOCKET_NAME "/control_privileged"

enum { SECONDS_TO_START = 20, SECONDS_TO_QUIT = 6 };

static void set_directories(const char *directory) {
  set_variable("CUDA_MPS_PIPE_DIRECTORY", directory);
  set_variable("CUDA_MPS_LOG_DIRECTORY", directory);
}

static int spawn_control(char *option, int input, int output, pid_t *control) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  char *arguments[] = {CONTROL, option, NULL};
  const int error = posix_spawnp(control, CONTROL, &files, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

static void show(int output) {
  char text[4096];
  const ssize_t length = pread(output, text, sizeof text, 0);
  if (length > 0) fwrite(text, 1, (size_t)length, stderr);
}

// Its input and output are files, as the daemon would hold a pipe open.
static bool run_control(char *option, const char *request, int seconds) {
  const int input = memfd_create("input", MFD_CLOEXEC);
  const int output = memfd_create("output", MFD_CLOEXEC);
  if (input < 0 || output < 0 || pwrite(input, request, strlen(request), 0) < 0) {
    warn("cannot create files for " CONTROL);
    return false;
  }
  pid_t control = 0;
  int status = -1;
  const int error = spawn_control(option, input, output, &control);
  if (error) {
    warnx("--mps needs " CONTROL ", a part of NVIDIA's driver, on the PATH: %s", strerror(error));
  } else if (!children_await(control, seconds, &status)) {
    warnx(CONTROL " did not answer within %d s", seconds);
  } else if (status != 0) {
    warnx(CONTROL " failed");
  }
  if (status != 0) show(output);
  close(input);
  close(output);
  return status == 0;
}

static void kill_daemon(void) {
  if (!children_kill()) warnx("a process of the MPS daemon has not ended after SIGKILL");
}

bool mps_start(const char *directory) {
  if (strlen(directory) + sizeof LONGEST_SOCKET_NAME > sizeof(struct sockaddr_un){0}.sun_path) {
    warnx("'%s' is too long a path for the MPS daemon's sockets; shorten TMPDIR", directory);
    return false;
  }
  set_directories(directory);
  children_adopt();
  if (run_control("-d", "", SECONDS_TO_START)) return true;
  kill_daemon();
  return false;
}

void mps_stop(void) {
  // -t also ends a server whose clients were killed in the middle of a kernel.
  if (run_control(NULL, "quit -t 3\n", SECONDS_TO_QUIT) &&
      children_await(ALL_CHILDREN, SECONDS_TO_QUIT, NULL)) {
    return;
  }
  warnx("the MPS daemon did not quit, and is killed");
  kill_daemon();
}

void mps_join(const char *directory) {
  set_directories(directory);
  // The daemon has applied it. Its clients see only its GPUs, and under new numbers.
  unsetenv("CUDA_VISIBLE_DEVICES");
}
