#include "support/launcher.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "support/board.h"
#include "support/checks.h"
#include "support/driver.h"
#include "support/options.h"
#include "support/worker.h"

namespace {

using Clock = std::chrono::steady_clock;
using Workers = std::vector<Worker>;

constexpr int kGpuStallSeconds = 10;
constexpr int kCpuStallSeconds = 30;
// How long the others get to tell their side when one process has died.
constexpr std::chrono::seconds kGrace{1};
constexpr size_t kShownProcesses = 3;
constexpr size_t kShownBytes = 4000;

Workers &Pool() {
  static Workers pool;
  return pool;
}

std::string Prefix(size_t process) {
  return "process " + std::to_string(process);
}

std::string Shown(size_t process, const std::string &output) {
  const bool whole = output.size() <= kShownBytes || Options::Get().verbose;
  return "--- " + Prefix(process) + " printed:\n" +
         (whole ? output : output.substr(0, kShownBytes) + "\n[API_TEST_VERBOSE=1 shows more]\n");
}

std::string Dismiss(Workers &workers) {
  for (const Worker &worker : workers) worker.Dismiss();
  std::string report;
  for (size_t process = 0; process < workers.size(); process++) {
    const std::string end = workers[process].ReapWithin(kCpuStallSeconds);
    if (end.empty() || !report.empty()) continue;
    report = Prefix(process) + " " + end + "\n" + Shown(process, workers[process].output());
  }
  return report;
}

class Supervisor {
 public:
  Supervisor(const Job &job, Workers &workers, const Board &board);
  std::string Report();

 private:
  void Watch();
  void Collect(size_t process);
  std::string Whereabouts() const;
  std::string ForbiddenOutput() const;
  std::string Outputs() const;

  Placement placement_;
  Workers &workers_;
  const Board &board_;
  std::vector<pollfd> verdicts_;  // a negative descriptor for a process that has given its own
  size_t busy_;
  bool lost_process_ = false;
  std::string problems_;
};

Supervisor::Supervisor(const Job &job, Workers &workers, const Board &board)
    : placement_(job.placement), workers_(workers), board_(board), busy_(placement_.processes) {
  workers.resize(std::max(workers.size(), busy_));
  for (int process = 0; process < placement_.processes; process++) {
    Worker &worker = workers[process];
    if (!worker.running()) worker.Start(process, placement_.environment);
    worker.Post(job);
    verdicts_.push_back({worker.socket(), POLLIN, 0});
  }
}

std::string Supervisor::Report() {
  Watch();
  if (busy_ > 0) {
    if (!lost_process_) {
      problems_ += "hang: no progress for " + std::to_string(board_.stall_seconds) + " s\n";
      problems_ += Whereabouts();
    }
    for (size_t process = 0; process < verdicts_.size(); process++) {
      if (verdicts_[process].fd >= 0) workers_[process].Kill();
    }
  }
  problems_ += ForbiddenOutput();
  if (!problems_.empty()) {
    return problems_ + "API_TEST_SEED=" + std::to_string(board_.seed) + "\n" + Outputs();
  }
  if (Options::Get().verbose) (void)std::fputs(Outputs().c_str(), stdout);
  return "";
}

void Supervisor::Watch() {
  const std::chrono::seconds stall(board_.stall_seconds);
  uint64_t progress = 0;
  auto deadline = Clock::now() + stall;
  while (busy_ > 0 && Clock::now() < deadline) {
    if (poll(verdicts_.data(), verdicts_.size(), 100) > 0) {
      for (size_t process = 0; process < verdicts_.size(); process++) {
        if (verdicts_[process].revents != 0) Collect(process);
      }
    }
    if (lost_process_) {
      deadline = std::min(deadline, Clock::now() + kGrace);
    } else if (progress != board_.progress) {
      progress = board_.progress;
      deadline = Clock::now() + stall;
    }
  }
}

void Supervisor::Collect(size_t process) {
  verdicts_[process].fd = -1;
  busy_--;
  const Worker::Verdict verdict = workers_[process].TakeVerdict();
  if (verdict == Worker::Verdict::kFailed) problems_ += Prefix(process) + " had failures\n";
  if (verdict != Worker::Verdict::kDied) return;
  const std::string end = workers_[process].Reap();
  if (board_.dying_process == static_cast<int>(process)) return;
  problems_ += Prefix(process) + " " + (end.empty() ? "exited" : end) + "\n";
  if (!lost_process_) problems_ += Whereabouts();
  lost_process_ = true;
}

// One line for each run of drivers that are doing the same.
std::string Supervisor::Whereabouts() const {
  const auto doing = [&](int driver) {
    const DriverStatus &status = board_.statuses.at(driver);
    const std::string activity = status.activity[0] != 0 ? status.activity.data() : "setting up";
    return status.at_barrier ? "at the test's barrier, after: " + activity : activity;
  };
  std::string lines;
  for (int first = 0, end = 1; end <= placement_.drivers(); end++) {
    if (end < placement_.drivers() && doing(end) == doing(first)) continue;
    lines += "  ranks " + std::to_string(first * placement_.ranks_per_thread) + "-" +
             std::to_string((end * placement_.ranks_per_thread) - 1) + ": " + doing(first) + "\n";
    first = end;
  }
  return lines;
}

std::string Supervisor::ForbiddenOutput() const {
  for (size_t process = 0; process < verdicts_.size(); process++) {
    const std::string output = workers_[process].output();
    if (output.find("Sanitizer") != std::string::npos) return "a sanitizer found a fault\n";
    if (!board_.warnings_allowed && output.find("NCCL WARN") != std::string::npos) {
      return "the library gave an unexpected warning\n";
    }
  }
  return "";
}

std::string Supervisor::Outputs() const {
  std::string text;
  size_t left = Options::Get().verbose ? verdicts_.size() : kShownProcesses;
  for (size_t process = 0; process < verdicts_.size() && left > 0; process++) {
    std::string output = workers_[process].output();
    if (output.rfind("NCCL version", 0) == 0) output.erase(0, output.find('\n') + 1);
    if (output.empty()) continue;
    text += Shown(process, output);
    left--;
  }
  return text;
}

bool MpsIsUp() {
  const char *directory = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  const std::string pipe =
      std::string(directory != nullptr ? directory : "/tmp/nvidia-mps") + "/control";
  return access(pipe.c_str(), F_OK) == 0;
}

void DescribeMachine(Driver & /*driver*/) {
  int devices = 0;
  MUST(Client().device_count(&devices));
  Board::Get().machine = {Client().kind != CLIENT_CPU, Client().partitions_create != nullptr,
                          Client().kind == CLIENT_CUDA && MpsIsUp(), Client().kind == CLIENT_CUDA,
                          devices};
}

Machine Probe() {
  const Board &board = Board::Reset(1, {}, kCpuStallSeconds);
  const std::string report = Supervisor({Threads(1), DescribeMachine}, Pool(), board).Report();
  if (!report.empty()) Abandon(SOURCE("looking at the machine"), report);
  return board.machine;
}

}  // namespace

const Machine &ThisMachine() {
  static const Machine kMachine = Probe();
  return kMachine;
}

std::string RunJob(const Job &job) {
  const int usual = ThisMachine().gpu ? kGpuStallSeconds : kCpuStallSeconds;
  return RunJob(job, Options::Get().stall_seconds > 0 ? Options::Get().stall_seconds : usual);
}

std::string RunJob(const Job &job, int stall_seconds) {
  const Board &board = Board::Reset(job.placement.drivers(), ThisMachine(), stall_seconds);
  if (job.placement.environment == nullptr) return Supervisor(job, Pool(), board).Report();
  static Workers temporaries;
  const std::string report = Supervisor(job, temporaries, board).Report();
  return report + Dismiss(temporaries);
}

std::string DismissWorkers() {
  return Dismiss(Pool());
}
