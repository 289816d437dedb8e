// Jobs in each of which a random rank is killed at a random moment.
//
// Under MPS, NVIDIA leaves the other clients' state undefined after a kill. There only the error on
// the host is required, and the rest is counted.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <thread>

#include "support/graphs.h"
#include "support/job_test.h"
#include "support/launcher.h"
#include "support/options.h"
#include "support/worker.h"

namespace {

constexpr int kMostRanks = 4;
constexpr size_t kCallsInALap = 12;
constexpr double kPatience = kErrorLimit + 1;
constexpr double kNever = INFINITY;

enum class Stage : uint8_t { kInit, kCalls, kReplays, kTeardown };
constexpr std::array<const char *, 4> kStageNames = {"init", "calls", "replays", "teardown"};

// What a survivor saw. Times are in seconds after the death.
struct Testimony {
  bool started = false;
  bool needed_victim = true;
  bool init_failed = false;
  bool device_failed = false;
  bool shrank = false;
  bool finished = false;
  ncclResult_t error = ncclSuccess;
  double error_time = kNever;
  double drain_time = kNever;
  std::array<char, 300> text{};
};

// It outlasts workers that hang or fail.
struct Round {
  uint64_t seed;
  Stage stage;
  int ranks;
  int victim;
  int delay_microseconds;
  std::array<Testimony, kMostRanks> testimonies;
};

Round &ThisRound() {
  static void *const kMemory = ShareWithWorkers(sizeof(Round));
  return *static_cast<Round *>(kMemory);
}

// One rank's part in a round. All run the same code, and the victim gets as far as it does.
class Participant {
 public:
  explicit Participant(Driver &driver);
  void Run();

 private:
  Calls DrawLap(const std::vector<int> *members);
  void Enter(Stage stage);
  void Testify(ncclResult_t error);
  bool Join(ncclComm_t *handle);
  bool StreamIsIdle();
  void WatchForTheError(const Comm &comm);
  void CallUntilTheError(const Comm &comm, Batch &lap);
  void Shrink(const Comm &comm, Batch &lap);
  void Work(Comm &comm, Batch &lap, Batch &survivors_lap);

  Driver &driver_;
  Round &round_ = ThisRound();
  const Rank &rank_;
  Testimony &testimony_;
  std::vector<int> survivors_;
};

Participant::Participant(Driver &driver)
    : driver_(driver), rank_(driver.ranks()[0]), testimony_(round_.testimonies.at(rank_.number)) {
  for (int rank = 0; rank < driver.size(); rank++) {
    if (rank != round_.victim) survivors_.push_back(rank);
  }
}

// The last call makes every rank depend on every other.
Calls Participant::DrawLap(const std::vector<int> *members) {
  const std::vector<Operation> operations = EveryOperation();
  const int ranks = members != nullptr ? static_cast<int>(members->size()) : driver_.size();
  const unsigned highest = driver_.OneIn(3) ? 12 : driver_.Effort(23, 20, 20);
  Calls calls;
  while (calls.size() < kCallsInALap) {
    const Operation operation =
        driver_.OneIn(4) ? Operation::kMessage : operations[driver_.Below(operations.size())];
    calls.push_back(RandomCall(driver_, operation, ranks, driver_.OneIn(2) ? highest : 2, highest));
    calls.back().op = Op(driver_.Below(ncclNumOps));
  }
  calls.emplace_back();
  for (Call &call : calls) call.members = members;
  return calls;
}

void Participant::Enter(Stage stage) {
  if (stage == round_.stage && driver_.drives(round_.victim)) {
    driver_.BeKilledIn(round_.delay_microseconds);
  }
}

void Participant::Testify(ncclResult_t error) {
  testimony_.error_time = driver_.SecondsSinceDeath();
  testimony_.error = error;
  (void)std::snprintf(testimony_.text.data(), testimony_.text.size(), "%s",
                      ncclGetLastError(nullptr));
}

// A death in init's last moments may fail it on only some ranks, and then all give up.
bool Participant::Join(ncclComm_t *handle) {
  const ncclUniqueId id = driver_.NewId();
  driver_.Note("creating a communicator");
  Enter(Stage::kInit);
  const ncclResult_t result = ncclCommInitRank(handle, driver_.size(), id, rank_.number);
  testimony_.init_failed = result != ncclSuccess;
  if (testimony_.init_failed) Testify(result);
  driver_.Barrier();
  return std::none_of(survivors_.begin(), survivors_.end(),
                      [&](int rank) { return round_.testimonies.at(rank).init_failed; });
}

bool Participant::StreamIsIdle() {
  bool idle = false;
  testimony_.device_failed = !Client().stream_query(rank_.streams[0], &idle);
  return idle;
}

// As a framework's watchdog does, which is not held up if the caller is.
void Participant::WatchForTheError(const Comm &comm) {
  while (driver_.SecondsSinceDeath() < kPatience && testimony_.error != ncclRemoteError) {
    SleepMicroseconds(1000);
    const ncclResult_t error = comm.AsyncError();
    if (error != ncclSuccess) Testify(error);
  }
}

void Participant::CallUntilTheError(const Comm &comm, Batch &lap) {
  std::optional<Graphs> graphs;
  if (round_.stage == Stage::kReplays) graphs.emplace(driver_, [&] { lap.IssueAll(comm); });
  std::thread watcher([&] { WatchForTheError(comm); });
  const auto is_patient = [&] {
    return driver_.SecondsSinceDeath() < kPatience && !testimony_.device_failed;
  };
  Enter(graphs ? Stage::kReplays : Stage::kCalls);
  bool drained = true;
  for (bool healthy = true; healthy && drained && is_patient();) {
    if (graphs) healthy = graphs->TryLaunch(0, -1) && graphs->TryLaunch(0, -1);
    for (size_t call = 0; call < lap.size() && !graphs && healthy; call++) {
      healthy = lap.TryIssue(comm, call) == ncclSuccess;
    }
    while (!(drained = StreamIsIdle()) && is_patient()) SleepMicroseconds(20);
    healthy = healthy && comm.AsyncError() == ncclSuccess;
  }
  if (drained) testimony_.drain_time = driver_.SecondsSinceDeath();
  watcher.join();
  if (drained) return;
  driver_.Barrier();
  Abandon(SOURCE("after the kill"), testimony_.device_failed ? client_error() : "stuck streams");
}

// At once, though other survivors may not have noticed the death yet.
void Participant::Shrink(const Comm &comm, Batch &lap) {
  driver_.Note("shrinking");
  ncclComm_t handle = nullptr;
  MUST(ncclCommShrink(comm.first(), &round_.victim, 1, &handle, nullptr, NCCL_SHRINK_ABORT));
  const Comm shrunk(driver_, {handle});
  lap.IssueAll(shrunk);
  testimony_.shrank = lap.Check() && shrunk.AsyncError() == ncclSuccess;
}

void Participant::Work(Comm &comm, Batch &lap, Batch &survivors_lap) {
  if (round_.stage != Stage::kTeardown) {
    CallUntilTheError(comm, lap);
    if (!driver_.drives(round_.victim)) Shrink(comm, survivors_lap);
    comm.End(round_.seed % 2 == 0 ? ncclCommDestroy : ncclCommAbort);
    return;
  }
  testimony_.needed_victim = false;
  lap.IssueAll(comm);
  EXPECT_TRUE(driver_.Drain());
  Enter(Stage::kTeardown);
  driver_.Note("ending the communicator");
  if (const ncclResult_t error = comm.AsyncError(); error != ncclSuccess) Testify(error);
  MUST(ncclCommFinalize(comm.first()));
  comm.End(ncclCommDestroy);
  while (driver_.drives(round_.victim)) pause();
  lap.Check();
}

void Participant::Run() {
  driver_.AllowWarnings();
  driver_.Reseed(round_.seed);
  // Nobody can know of a rank that dies before it has made contact.
  const ScopedSettings settings(driver_, {{"PARTCCL_INIT_TIMEOUT", "5"}});
  const Memory memory = driver_.OneIn(2) ? Memory::kNccl : Memory::kPlain;
  Batch lap(driver_, DrawLap(nullptr), memory);
  Batch survivors_lap(driver_, DrawLap(&survivors_), memory);
  testimony_.started = true;
  ncclComm_t handle = nullptr;
  const bool joined = Join(&handle);
  while (driver_.drives(round_.victim) && handle == nullptr) pause();
  Comm comm(driver_, {handle});
  if (joined) {
    Work(comm, lap, survivors_lap);
  } else {
    testimony_.needed_victim = testimony_.init_failed;
    comm.End(ncclCommAbort);
  }
  while (driver_.drives(round_.victim)) pause();
}

void Play(Driver &driver) {
  Participant(driver).Run();
  ThisRound().testimonies.at(driver.ranks()[0].number).finished = true;
}

Round DrawRound(uint64_t seed) {
  const bool gpu = ThisMachine().gpu;
  const std::array<Stage, 8> stages = {
      Stage::kInit,  Stage::kCalls, gpu ? Stage::kReplays : Stage::kCalls, Stage::kTeardown,
      Stage::kCalls, Stage::kInit,  gpu ? Stage::kReplays : Stage::kCalls, Stage::kCalls};
  const Stage stage = stages.at(seed % stages.size());
  const auto ranks = static_cast<int>(kMostRanks - (Mix(seed, 0) % 2));
  // Evenly on a logarithmic scale, over the time that the stage takes.
  const double shortest = stage == Stage::kInit ? 1000 : 20;
  const double longest = (stage == Stage::kTeardown ? 2000 : 10000) * (gpu ? 20 : 1);
  const double fraction = static_cast<double>(Mix(seed, 1) % 1000) / 1000;
  const auto delay = static_cast<int>(shortest * std::pow(longest / shortest, fraction));
  return {seed, stage, ranks, static_cast<int>(Mix(seed, 2) % ranks), delay, {}};
}

std::string Describe(const Round &round) {
  return "API_TEST_SEED=" + std::to_string(round.seed) + ": rank " + std::to_string(round.victim) +
         " of " + std::to_string(round.ranks) + " killed " +
         std::to_string(round.delay_microseconds) + " us into " +
         kStageNames.at(static_cast<size_t>(round.stage));
}

std::string Milliseconds(double seconds) {
  return seconds == kNever ? "never" : std::to_string(std::lround(seconds * 1000)) + " ms";
}

class Tally {
 public:
  // Gives what is to be said of the round.
  std::string Add(const Round &round, const std::string &report);
  void Count(const char *event) { events_[event]++; }
  std::string Summary();

 private:
  void Judge(const Round &round, const Testimony &testimony);

  std::map<std::string, size_t> events_;
  std::vector<double> error_times_;
  std::vector<double> drain_times_;
};

void Tally::Judge(const Round &round, const Testimony &testimony) {
  const std::string text = testimony.text.data();
  Count(testimony.finished ? "survivors finished" : "survivors did NOT finish");
  if (testimony.device_failed) Count("survivors had a failing device");
  if (!testimony.needed_victim) {
    EXPECT_EQ(testimony.error, ncclSuccess) << text;
    return;
  }
  EXPECT_NE(text.find("rank " + std::to_string(round.victim)), std::string::npos) << text;
  if (testimony.init_failed && testimony.error == ncclTimeout) {
    Count("survivors timed out, as the victim had not made contact");
    return;
  }
  EXPECT_EQ(testimony.error, ncclRemoteError) << text;
  EXPECT_TRUE(testimony.error_time >= 0 && testimony.error_time < kErrorLimit)
      << "the error came after " << Milliseconds(testimony.error_time);
  error_times_.push_back(testimony.error_time);
  if (testimony.init_failed) {
    Count("survivors failed in init");
    return;
  }
  drain_times_.push_back(testimony.drain_time);
  EXPECT_TRUE(ThisMachine().mps || testimony.drain_time < kErrorLimit)
      << "the streams drained after " << Milliseconds(testimony.drain_time);
  Count(testimony.drain_time != kNever ? "survivors drained" : "survivors did NOT drain");
  Count(testimony.shrank ? "survivors shrank" : "survivors did NOT shrink");
}

std::string Tally::Add(const Round &round, const std::string &report) {
  Count("kills");
  if (report.find("hang") != std::string::npos) Count("jobs HUNG");
  std::string line = Describe(round) + "; error/drain:";
  for (int rank = 0; rank < round.ranks; rank++) {
    if (rank == round.victim) continue;
    const Testimony &testimony = round.testimonies.at(rank);
    Judge(round, testimony);
    line += " " + (testimony.needed_victim ? Milliseconds(testimony.error_time) : "-");
    if (testimony.drain_time != kNever) line += "/" + Milliseconds(testimony.drain_time);
  }
  return line;
}

std::string Spread(const char *name, std::vector<double> &times) {
  if (times.empty()) return "";
  std::sort(times.begin(), times.end());
  return std::string("time to ") + name + ": median " + Milliseconds(times[times.size() / 2]) +
         ", worst " + Milliseconds(times.back()) + "\n";
}

std::string Tally::Summary() {
  std::string text = Spread("the error", error_times_) + Spread("drain", drain_times_);
  for (const auto &[event, count] : events_) text += std::to_string(count) + " " + event + "\n";
  return text + (events_.count("jobs HUNG") == 0 ? "0 jobs hung" : "");
}

bool HasStarted(const Round &round) {
  return std::all_of(round.testimonies.begin(), round.testimonies.begin() + round.ranks,
                     [](const Testimony &testimony) { return testimony.started; });
}

// Survivors serve in the next round too, as a GPU's runtime is slow to start.
TEST(Kills, AtRandomMomentsGiveAnErrorAndNoHang) {
  constexpr size_t kRoundsBetweenExits = 10;
  constexpr size_t kMostFalseStarts = 3;
  const Options &options = Options::Get();
  const bool is_undefined = ThisMachine().mps;
  if (is_undefined && options.kills == 0) GTEST_SKIP() << "can spoil the MPS server";
  Round &round = ThisRound();
  EXPECT_EQ(DismissWorkers(), "");  // They would not share the round.
  const size_t kills = options.kills != 0 ? options.kills : 4;
  Tally tally;
  for (size_t done = 0, false_starts = 0; done < kills && false_starts < kMostFalseStarts;) {
    round = DrawRound(options.seed + done);
    SCOPED_TRACE(Describe(round));
    std::string report = RunJob({Processes(round.ranks), Play});
    const bool started = HasStarted(round);
    done += started ? 1 : 0;
    false_starts = started ? 0 : false_starts + 1;
    if (!started) tally.Count("jobs could NOT start");
    const std::string line = started ? tally.Add(round, report) : "could not start";
    if (!report.empty() || done % kRoundsBetweenExits == 0 || done == kills) {
      const std::string exits = DismissWorkers();
      tally.Count(exits.empty() ? "times all survivors exited" : "times an exit FAILED");
      report += exits;
    }
    if (options.kills != 0) Announce(line);
    if (is_undefined && !report.empty()) Announce(report.substr(0, 900));
    EXPECT_TRUE(is_undefined || report.empty()) << report;
    EXPECT_LT(false_starts, kMostFalseStarts);
  }
  if (options.kills != 0) Announce(tally.Summary());
}

}  // namespace
