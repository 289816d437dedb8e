#include "children.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLLS_A_SECOND = 100, MOST_GENERATIONS = 5 };

void children_adopt(void) {
  signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

bool children_await(pid_t child, int seconds, int *wait_status) {
  for (int poll = 0; poll < seconds * POLLS_A_SECOND; poll++) {
    const pid_t ended = waitpid(child, wait_status, WNOHANG);
    if (ended == child) return true;  // For ALL_CHILDREN, that is the failure when none is left.
    if (ended == 0) usleep(1000000 / POLLS_A_SECOND);
  }
  return false;
}

static bool is_child(pid_t process) {
  siginfo_t state;
  return waitid(P_PID, (id_t)process, &state, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static void kill_generation(void) {
  DIR *processes = opendir("/proc");
  if (!processes) return;
  for (const struct dirent *entry; (entry = readdir(processes));) {
    const pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
    if (process > 0 && is_child(process)) kill(process, SIGKILL);
  }
  closedir(processes);
}

bool children_kill(void) {
  for (int generation = 0; generation < MOST_GENERATIONS; generation++) {
    kill_generation();
    if (children_await(ALL_CHILDREN, 1, NULL)) return true;
  }
  return false;
}
