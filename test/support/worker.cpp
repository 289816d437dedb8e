#include "support/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "support/checks.h"

namespace {

int ProgramOutput() {
  static const int kDescriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  return kDescriptor;
}

void SetEnvironment(std::string words, int process) {
  if (const size_t mark = words.find('%'); mark != std::string::npos) {
    words.replace(mark, 1, std::to_string(process));
  }
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    const size_t equals = word.find('=');
    setenv(word.substr(0, equals).c_str(), word.substr(equals + 1).c_str(), 1);
  }
}

[[noreturn]] void Serve(int process, int socket) {
  Job job{};
  while (recv(socket, &job, sizeof job, MSG_WAITALL) == sizeof job) {
    const int failures = FailureCount();
    RunProcessOfJob(job, process);
    (void)std::fflush(nullptr);
    const auto verdict =
        FailureCount() == failures ? Worker::Verdict::kPassed : Worker::Verdict::kFailed;
    MUST_SYSTEM(send(socket, &verdict, sizeof verdict, MSG_NOSIGNAL) == sizeof verdict);
  }
  std::exit(0);
}

}  // namespace

std::string ReadOutput(int descriptor) {
  struct stat status{};
  MUST_SYSTEM(fstat(descriptor, &status) == 0);
  std::string text(status.st_size, '\0');
  MUST_SYSTEM(pread(descriptor, text.data(), text.size(), 0) == status.st_size);
  return text;
}

void Announce(const std::string &line) {
  MUST_SYSTEM(dprintf(ProgramOutput(), "%s\n", line.c_str()) >= 0);
}

std::string Worker::output() const {
  return ReadOutput(output_);
}

void Worker::Start(int process, const char *environment) {
  if (output_ < 0) output_ = memfd_create("worker-output", MFD_CLOEXEC);
  if (output_ < 0) Abandon(SOURCE("memfd_create"), std::strerror(errno));
  MUST_SYSTEM(fcntl(output_, F_SETFL, O_APPEND) == 0);
  std::array<int, 2> ends{};
  MUST_SYSTEM(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  MUST_SYSTEM(ProgramOutput() >= 0);
  (void)std::fflush(nullptr);
  pid_ = fork();
  MUST_SYSTEM(pid_ >= 0);
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(ends[0]);
    MUST_SYSTEM(dup2(output_, STDOUT_FILENO) >= 0 && dup2(output_, STDERR_FILENO) >= 0);
    if (environment != nullptr) SetEnvironment(environment, process);
    Serve(process, ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
}

void Worker::Post(const Job &job) const {
  MUST_SYSTEM(ftruncate(output_, 0) == 0);
  // If it has died, its verdict says so.
  (void)send(socket_, &job, sizeof job, MSG_NOSIGNAL);
}

Worker::Verdict Worker::TakeVerdict() const {
  Verdict verdict{};
  return recv(socket_, &verdict, sizeof verdict, 0) == sizeof verdict ? verdict : Verdict::kDied;
}

void Worker::Dismiss() const {
  if (running()) shutdown(socket_, SHUT_WR);
}

std::string Worker::Reap() {
  if (!running()) return "";
  int status = 0;
  MUST_SYSTEM(waitpid(pid_, &status, 0) == pid_);
  close(socket_);
  pid_ = 0;
  if (WIFSIGNALED(status)) return std::string("ended by a signal: ") + strsignal(WTERMSIG(status));
  return status == 0 ? "" : "exited with " + std::to_string(WEXITSTATUS(status));
}

std::string Worker::ReapWithin(int seconds) {
  // The socket's other end closes with the process.
  pollfd end = {socket_, POLLIN, 0};
  if (!running() || poll(&end, 1, seconds * 1000) > 0) return Reap();
  Kill();
  return "did not exit within " + std::to_string(seconds) + " s";
}

void Worker::Kill() {
  if (running()) kill(pid_, SIGKILL);
  Reap();
}
