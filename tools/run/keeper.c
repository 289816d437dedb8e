#include "keeper.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mps.h"

static bool create_directory(struct path *directory) {
  const char *parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = P_tmpdir;
  struct path absolute;
  if (realpath(parent, absolute.text)) {
    *directory = path_join(absolute.text, "partccl-XXXXXX");
    if (mkdtemp(directory->text)) return true;
  }
  warn("cannot create a directory in '%s' (TMPDIR)", parent);
  return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  if (remove(path) != 0) warn("cannot remove '%s'", path);
  return 0;
}

static _Noreturn void keep(int socket, bool with_mps) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  setsid();
  // Whoever kills partccl-run by its name is to miss this process.
  prctl(PR_SET_NAME, "partccl-keeper");

  struct path directory = {0};
  if (!create_directory(&directory)) _exit(STATUS_OWN_FAILURE);
  if (!with_mps || mps_start(directory.text)) {
    char nothing = 0;
    if (write(socket, &directory, sizeof directory) == sizeof directory) {
      while (read(socket, &nothing, 1) < 0 && errno == EINTR) continue;
    }
    if (with_mps) mps_stop();
  }
  nftw(directory.text, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
  _exit(0);
}

struct keeper keeper_start(bool with_mps) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
    err(STATUS_OWN_FAILURE, "cannot create a socket");
  }
  struct keeper keeper = {.pid = fork(), .socket = sockets[0]};
  if (keeper.pid < 0) err(STATUS_OWN_FAILURE, "cannot start a process");
  if (keeper.pid == 0) {
    close(sockets[0]);
    keep(sockets[1], with_mps);
  }
  close(sockets[1]);
  if (read(keeper.socket, &keeper.directory, sizeof keeper.directory) != sizeof keeper.directory) {
    keeper_dismiss(&keeper);
    errx(STATUS_OWN_FAILURE, "the command was not run");
  }
  return keeper;
}

void keeper_dismiss(const struct keeper *keeper) {
  close(keeper->socket);
  waitpid(keeper->pid, NULL, 0);
}
