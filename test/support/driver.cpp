#include "support/driver.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>
#include <utility>

#include "support/checks.h"
#include "support/numbers.h"
#include "support/options.h"
#include "support/worker.h"

namespace {

using Clock = std::chrono::steady_clock;

bool DrainStream(client_stream stream, Clock::time_point deadline) {
  for (;;) {
    bool idle = false;
    MUST(Client().stream_query(stream, &idle));
    if (idle || Clock::now() > deadline) return idle;
    SleepMicroseconds(20);
  }
}

}  // namespace

const client &Client() {
  const client *table = client_open();
  if (table == nullptr) Abandon(SOURCE("client_open"), client_error());
  return *table;
}

Driver::Driver(const Placement &placement, int index, std::vector<Rank> ranks, Window window)
    : placement_(placement), index_(index), ranks_(std::move(ranks)), window_(window) {
  board_.statuses.at(index).process = getpid();
  MUST(Client().device_select(0));
  Select(ranks_.front());
}

size_t Driver::Effort(size_t gpu, size_t cpu, size_t brief) const {
  const bool takes_turns = on_gpu() && placement_.processes > 1 && !board_.machine.mps;
  if (Options::Get().brief || takes_turns) return brief;
  return on_gpu() ? gpu : cpu;
}

uint64_t Driver::Random() {
  return Mix(Mix(board_.seed, size()), draws_++);
}

void Driver::Reseed(uint64_t seed) {
  Barrier();
  if (drives(0)) board_.seed = seed;
  draws_ = 0;
  Barrier();
}

void Driver::Select(const Rank &rank) {
  if (rank.device != selected_device_) MUST(Client().device_select(rank.device));
  selected_device_ = rank.device;
  if (rank.partition == selected_) return;
  MUST(Client().partition_select(rank.partition));
  selected_ = rank.partition;
}

void Driver::ForEachRank(const std::function<void(const Rank &)> &action) {
  for (const Rank &rank : ranks_) {
    Select(rank);
    action(rank);
  }
}

ncclResult_t Driver::Together(const std::function<ncclResult_t(const Rank &)> &call) {
  ncclResult_t first_error = ncclSuccess;
  const auto keep = [&](ncclResult_t result) {
    if (first_error == ncclSuccess) first_error = result;
  };
  if (ranks_.size() > 1) keep(ncclGroupStart());
  ForEachRank([&](const Rank &rank) { keep(call(rank)); });
  if (ranks_.size() > 1) keep(ncclGroupEnd());
  return first_error;
}

bool Driver::Drain() {
  const auto deadline = Clock::now() + std::chrono::milliseconds(600) * board_.stall_seconds;
  bool drained = true;
  ForEachRank([&](const Rank &rank) {
    for (client_stream stream : rank.streams) drained = drained && DrainStream(stream, deadline);
  });
  return drained;
}

void Driver::Barrier() {
  if (doomed_) return;
  DriverStatus &status = board_.statuses.at(index_);
  status.at_barrier = true;
  board_.barrier.Wait();
  status.at_barrier = false;
  Progress();
}

ncclUniqueId Driver::NewId() {
  Barrier();
  if (drives(0)) MUST(ncclGetUniqueId(&board_.id));
  Barrier();
  return board_.id;
}

void Driver::KeepInStep(size_t step) {
  if (on_gpu() && step % 32 == 31) Barrier();
}

void Driver::Note(const std::string &activity) {
  auto &text = board_.statuses.at(index_).activity;
  text.at(activity.copy(text.data(), text.size() - 1)) = '\0';
  Progress();
}

void Driver::Doom(double seconds) {
  Note("dying on purpose");
  doomed_ = true;
  board_.dying_process = index_ / placement_.threads;
  board_.time_of_death = Now() + seconds;
  board_.barrier.Leave();
}

void Driver::Die(Death how) {
  Doom(0);
  if (how == Death::kExit) std::exit(0);
  // No core dump, and no report from a sanitizer.
  MUST_SYSTEM(prctl(PR_SET_DUMPABLE, 0) == 0 && std::signal(SIGSEGV, SIG_DFL) != SIG_ERR);
  MUST_SYSTEM(raise(how == Death::kCrash ? SIGSEGV : SIGKILL) == 0);
}

void Driver::BeKilledIn(int microseconds) {
  Doom(microseconds * 1e-6);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec delay = {{}, {microseconds / 1000000, (microseconds % 1000000 * 1000L) + 1}};
  MUST_SYSTEM(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  MUST_SYSTEM(timer_settime(timer, 0, &delay, nullptr) == 0);
}

double Driver::SecondsSinceDeath() const {
  const double death = board_.time_of_death;
  return death == 0 ? -1 : Now() - death;
}

void Driver::Stop(int rank, const std::function<void()> &meanwhile) {
  const pid_t process = board_.statuses.at(rank / placement_.ranks_per_thread).process;
  MUST_SYSTEM(kill(process, SIGSTOP) == 0);
  SleepMicroseconds(10000);  // for its threads to take the signal
  meanwhile();
  MUST_SYSTEM(kill(process, SIGCONT) == 0);
}

std::string Driver::TakeOutput() {
  (void)std::fflush(nullptr);
  std::string output = ReadOutput(STDOUT_FILENO).substr(output_taken_);
  output_taken_ += output.size();
  return output;
}

Group::Group() {
  MUST(ncclGroupStart());
}

Group::~Group() {
  MUST(ncclGroupEnd());
}

Deadline::Deadline(const Source &source, double seconds)
    : source_(source), seconds_(seconds), start_(Now()) {}

Deadline::~Deadline() {
  const double taken = Now() - start_;
  if (taken > seconds_) Fail(source_, "took " + std::to_string(taken) + " s");
}

void SleepMicroseconds(int microseconds) {
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
}

double Now() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}
