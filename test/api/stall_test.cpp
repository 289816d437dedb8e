// Calls that wait for long, or for ever: the warning, the time limit, deadlocks and partccl-info.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <thread>

#include "support/graphs.h"
#include "support/job_test.h"

namespace {

constexpr size_t kSmall = 100;
constexpr size_t kLarge = 5000003;

// Tests run on loaded machines. Unloaded, the watch is given two seconds.
double Patience(const Driver &driver) {
  return driver.on_gpu() ? 2 : 6;
}

size_t Occurrences(const std::string &text, const std::string &words) {
  size_t count = 0;
  for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + 1))
    count++;
  return count;
}

#define EXPECT_SAYS(text, words, times) EXPECT_EQ(Occurrences(text, words), size_t{times}) << (text)

bool Eventually(const std::function<bool()> &holds) {
  const double deadline = Now() + 8;
  while (Now() < deadline) {
    if (holds()) return true;
    SleepMicroseconds(20000);
  }
  return false;
}

std::string AwaitOutput(Driver &driver, const std::string &words) {
  std::string output;
  Eventually([&] { return Occurrences(output += driver.TakeOutput(), words) > 0; });
  return output;
}

void CheckOnlyGuards(Batch &batch) {
  for (size_t call = 0; call < batch.size(); call++) batch.Disregard(call);
  batch.Check();
}

auto *const kTold = static_cast<std::atomic<int> *>(ShareWithWorkers(sizeof(std::atomic<int>)));

// Rank 0 waits for all, and rank 1 for rank 3, which like rank 2 comes only once all have been
// told.
JOB_TEST(Stalls, AreToldOnceToEveryProcess, Processes(4)) {
  driver.AllowWarnings();
  const Comm comm(driver, kDefaultPath, {{"PARTCCL_STALL_WARNING_MS", "700"}});
  Batch batch(driver, {Call{7}, MessageOf(3, 1, kSmall), Call{kSmall}});
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  *kTold = 0;
  driver.Barrier();
  std::string output;
  std::thread reader([&] {
    output = AwaitOutput(driver, "a call stalls");
    ++*kTold;
  });
  if (driver.drives(2) || driver.drives(3)) Eventually([&] { return *kTold == driver.size(); });
  batch.Issue(comm, 1);
  batch.Issue(comm, 2);
  reader.join();
  batch.Check();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
  output += AwaitOutput(driver, "the stall has ended");
  EXPECT_SAYS(output, "a call stalls", 1);
  EXPECT_SAYS(output, "the stall has ended", 1);
  if (driver.drives(0)) {
    EXPECT_SAYS(output, "in #2 AllReduce(100 x float32, sum), and ranks 1-3 have not arrived", 1);
    EXPECT_SAYS(output, ". Rank 1: waiting in Recv(100 bytes) from rank 3", 1);
  }
  if (driver.drives(1)) {
    EXPECT_SAYS(output, ". Rank 3: not waiting; last call #1 AllReduce(7 x", 1);
  }
}

void RunOutOfTime(Driver &driver, const Call &call, Settings settings, const char *words) {
  driver.AllowWarnings();
  settings.emplace_back("PARTCCL_CALL_TIMEOUT_MS", "400");
  Comm comm(driver, kDefaultPath, settings);
  Batch batch(driver, {Call{7}, call});
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  if (driver.drives(0)) {
    const Deadline deadline(SOURCE("the time limit"), Patience(driver));
    EXPECT_ERROR(comm.AwaitError(batch.TryIssue(comm, 1)), ncclTimeout, words, "rank 1");
    EXPECT_EQ(comm.AsyncError(), ncclTimeout);
    const std::string output = driver.TakeOutput();
    EXPECT_TRUE(Occurrences(output, "calls that rank 0") > 0 &&
                Occurrences(output, "calls that rank 1") > 0 &&
                Occurrences(output, "#1 AllReduce(7 x float32, sum)") > 0)
        << output;
  }
  driver.Barrier();
  EXPECT_ERROR(comm.AsyncError(), ncclTimeout, "PARTCCL_CALL_TIMEOUT_MS");
  CheckOnlyGuards(batch);
  comm.End(ncclCommAbort);
}

JOB_TEST(TimeLimit, EndsACollectiveOnAllRanks, Threads(2), Only(Needs::kGpu, Processes(2)),
         Only(Needs::kGpu, Threads(2, Streams::kNull))) {
  RunOutOfTime(driver, {kSmall}, {}, "AllReduce(100 x float32, sum)");
}

JOB_TEST(TimeLimit, EndsMessagesAndCopies, Only(Needs::kGpu, Processes(2))) {
  RunOutOfTime(driver, MessageOf(1, 0, kSmall), {}, "Recv(100 bytes) from rank 1");
  RunOutOfTime(driver, CallOf(Operation::kAllGather, kSmall), {{"NCCL_CTA_POLICY", "2"}},
               "AllGather");
}

JOB_TEST(TimeLimit, ShowsReplays, Only(Needs::kGpu, Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver, kDefaultPath, {{"PARTCCL_CALL_TIMEOUT_MS", "1000"}});
  Batch batch(driver, {Call{kSmall}});
  {
    Graphs graphs(driver, [&] { batch.Issue(comm, 0); });
    for (int replay = 0; replay < (driver.drives(0) ? 6 : 5); replay++) graphs.Launch(0, -1);
    if (driver.drives(0)) {
      EXPECT_ERROR(comm.AwaitError(ncclSuccess), ncclTimeout, "#6 AllReduce", "last call #5");
      EXPECT_SAYS(driver.TakeOutput(), "latest first: #1-6 AllReduce", 1);
    }
    CheckOnlyGuards(batch);
  }
  comm.End(ncclCommAbort);
}

// After the calls that all make, each rank makes its own of the rest.
void ExpectDeadlock(Driver &driver, Calls calls, const Calls &own, const std::string &words) {
  driver.AllowWarnings();
  Comm comm(driver);
  const size_t common = calls.size();
  calls.insert(calls.end(), own.begin(), own.end());
  Batch batch(driver, calls);
  for (size_t call = 0; call < common; call++) batch.Issue(comm, call);
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  {
    const Deadline deadline(SOURCE("finding a deadlock"), Patience(driver));
    EXPECT_ERROR(comm.AwaitError(batch.TryIssue(comm, common + driver.ranks().front().number)),
                 ncclInvalidUsage, words);
  }
  CheckOnlyGuards(batch);
  comm.End(ncclCommAbort);
}

JOB_TEST(Deadlock, OfACollectiveAndARecv, Processes(2), Only(Needs::kGpu, Threads(2))) {
  ExpectDeadlock(
      driver, {Call{7}}, {Call{kSmall}, MessageOf(0, 1, kSmall)},
      "rank 0 is in #2 AllReduce(100 x float32, sum); rank 1 is in Recv(100 bytes) from rank 0");
}

JOB_TEST(Deadlock, OfMessagesInACycle, Threads(3), Only(Needs::kGpu, Processes(3))) {
  Calls traffic = {MessageOf(1, 2, kLarge)};
  for (int i = 0; i < 6; i++) traffic.push_back(MessageOf(i % 3, (i + 1 + (i / 3)) % 3, kSmall));
  ExpectDeadlock(
      driver, traffic, {MessageOf(1, 0, kSmall), MessageOf(1, 2, kLarge), MessageOf(0, 2, kSmall)},
      "rank 0 is in Recv(100 bytes) from rank 1; rank 1 is in Send(5000003 bytes) to rank 2; "
      "rank 2 is in Recv(100 bytes) from rank 0");
}

std::string AskForStatus(Driver &driver, bool as_json) {
  std::string tool =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("partccl-info");
  std::string status = "--status";
  std::string json = "--json";
  const std::array<char *, 4> words = {tool.data(), status.data(), as_json ? json.data() : nullptr};
  pid_t child = 0;
  int end = 0;
  MUST_SYSTEM(posix_spawn(&child, tool.c_str(), nullptr, nullptr, words.data(), environ) == 0);
  MUST_SYSTEM(waitpid(child, &end, 0) == child && end == 0);
  return driver.TakeOutput();
}

// Other jobs of the user may be running.
std::string PartOn(const Comm &comm, const std::string &output, const char *next) {
  ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
  MUST(ncclCommQueryProperties(comm.first(), &properties));
  std::ostringstream id;
  id << std::hex << properties.commHash;
  const size_t start = std::min(output.find(id.str()), output.size());
  return output.substr(start, output.find(next, start) - start);
}

JOB_TEST(Status, ShowsWhoWaitsForWhomWhileOneIsStopped, Processes(3)) {
  const Comm comm(driver);
  Batch batch(driver, Sums({7, kSmall}));
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  if (driver.drives(0)) batch.Issue(comm, 1);
  if (driver.drives(1)) batch.Issue(comm, 1);
  if (driver.drives(2)) {
    std::string text;
    std::string json;
    SleepMicroseconds(100000);
    driver.Stop(1, [&] {
      SleepMicroseconds(1000000);
      Eventually([&] {
        text = PartOn(comm, AskForStatus(driver, false), "Communicator");
        return Occurrences(text, "process stopped") == 1 && Occurrences(text, "for rank") == 1;
      });
      json = PartOn(comm, AskForStatus(driver, true), "\"id\"");
    });
    EXPECT_SAYS(text, "waiting in #2 AllReduce(100 x float32, sum) for rank 2", 1);
    EXPECT_SAYS(text, "process stopped; last call #2 AllReduce(100 x", 1);
    EXPECT_SAYS(text, "not waiting; last call #1 AllReduce(7 x", 1);
    EXPECT_SAYS(json, "\"pid\": " + std::to_string(getpid()) + ",", 1);
    for (const std::string state : {"waiting", "stopped", "running"})
      EXPECT_SAYS(json, "\"state\": \"" + state + "\"", 1);
    batch.Issue(comm, 1);
  }
  batch.Check();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

// A kernel on the CPU looks only at the first rank that it lacks.
JOB_TEST(Losses, AreNamedWhileAnotherRankIsLate, Only(Needs::kCpu, Processes(3))) {
  driver.AllowWarnings();
  Comm comm(driver);
  Batch batch(driver, {Call{kSmall}});
  if (driver.drives(2)) driver.Die();
  if (driver.drives(0)) {
    const Deadline deadline(SOURCE("noticing the death"), Patience(driver));
    EXPECT_ERROR(comm.AwaitError(batch.TryIssue(comm, 0)), ncclRemoteError, "rank 2 has died");
  }
  CheckOnlyGuards(batch);
  comm.End(ncclCommAbort);
}

}  // namespace
