#include "command.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

void command_become(char **command) {
  execvp(command[0], command);
  err(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "cannot run '%s'", command[0]);
}

// The terminal sends these to the command too, and mpirun takes a second Ctrl-C for a demand to
// skip its clean-up.
static bool is_from_terminal(const siginfo_t *signal) {
  const int number = signal->si_signo;
  return signal->si_code == SI_KERNEL &&
         (number == SIGINT || number == SIGQUIT || number == SIGWINCH);
}

static int relay_signals(pid_t child, const sigset_t *relayed) {
  for (;;) {
    siginfo_t signal;
    int status = 0;
    if (sigwaitinfo(relayed, &signal) < 0) continue;
    if (signal.si_signo != SIGCHLD) {
      if (!is_from_terminal(&signal)) kill(child, signal.si_signo);
    } else if (waitpid(child, &status, WNOHANG) == child) {
      return status;
    }
  }
}

int command_supervise(char **command) {
  sigset_t relayed, original_mask;
  sigfillset(&relayed);
  // Job control stops the whole group, and the shell has to see this process stop.
  sigdelset(&relayed, SIGTSTP);
  sigdelset(&relayed, SIGTTIN);
  sigdelset(&relayed, SIGTTOU);
  sigprocmask(SIG_BLOCK, &relayed, &original_mask);
  // If it were ignored, the child's status would be lost.
  const sighandler_t original_handler = signal(SIGCHLD, SIG_DFL);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) err(STATUS_OWN_FAILURE, "cannot start '%s'", command[0]);
  if (child == 0) {
    // The one signal that cannot be relayed.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) raise(SIGKILL);
    signal(SIGCHLD, original_handler);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    command_become(command);
  }
  return relay_signals(child, &relayed);
}

void command_end_like(int wait_status) {
  if (WIFEXITED(wait_status)) exit(WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // A second core file would replace the command's.
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  signal(number, SIG_DFL);
  raise(number);
  sigprocmask(SIG_UNBLOCK, &only, NULL);
  exit(128 + number);  // A container's first process outlives its own signals.
}
