// A child process that runs jobs. The test program itself never starts a GPU's runtime.
#ifndef PARTCCL_TEST_WORKER_H
#define PARTCCL_TEST_WORKER_H

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "support/job.h"

// Has no destructor: each child inherits a copy of its siblings' objects.
class Worker {
 public:
  enum class Verdict : uint8_t { kPassed, kFailed, kDied };

  bool running() const { return pid_ != 0; }
  // Readable when there is a verdict.
  int socket() const { return socket_; }
  // Its standard output and error since the latest Post.
  std::string output() const;

  void Start(int process, const char *environment);
  void Post(const Job &job) const;
  Verdict TakeVerdict() const;
  // Asks it to exit, which is when the sanitizers give their verdict.
  void Dismiss() const;
  // Waits for its end. Says how it ended, unless that was a clean exit.
  std::string Reap();
  // Likewise, but kills it if it takes longer.
  std::string ReapWithin(int seconds);
  void Kill();

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
  int output_ = -1;
};

std::string ReadOutput(int descriptor);
// Prints a line at once, also from a worker, whose own output is held back.
void Announce(const std::string &line);

#endif
