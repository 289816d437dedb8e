// Joins the harness to GoogleTest.
#include <cstdlib>
#include <string>

#include "support/job_test.h"
#include "support/launcher.h"
#include "support/options.h"

namespace {

class JobTest : public testing::Test {
 public:
  JobTest(const Job &job, const Source &source) : job_(job), source_(source) {}

 private:
  void TestBody() override {
    if (const char *reason = job_.placement.ReasonToSkip(ThisMachine())) GTEST_SKIP() << reason;
    const std::string report = RunJob(job_);
    if (!report.empty()) Fail(source_, job_.placement.Name() + ": " + report);
  }

  Job job_;
  Source source_;
};

class WorkerLifetime : public testing::Environment {
 public:
  void TearDown() override {
    const std::string report = DismissWorkers();
    if (!report.empty()) Fail(SOURCE("after the last test"), report);
  }
};

void SetBaseEnvironment() {
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_DEBUG", "WARN", 0);
  for (const char *steering : {"NCCL_DEBUG_FILE", "NCCL_COMM_ID", "NCCL_PROTO", "PARTCCL_ALGO"}) {
    unsetenv(steering);
  }
}

}  // namespace

void Fail(const Source &source, const std::string &message) {
  ADD_FAILURE_AT(source.file, source.line) << source.text << ": " << message;
}

int FailureCount() {
  return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
}

bool RegisterJobs(const char *suite, const Source &test, Body body,
                  Placements (*placements)()) noexcept {
  for (const Placement &placement : placements()) {
    const std::string name = std::string(test.text) + "/" + placement.Name();
    testing::RegisterTest(suite, name.c_str(), nullptr, nullptr, test.file, test.line,
                          [=] { return new JobTest({placement, body}, test); });
  }
  return true;
}

// The thread sanitizer counts mmap as a write. A helper thread maps a peer's buffer before
// kernels use it, but that order is kept by the peer's process, which the sanitizer cannot see.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*): the sanitizer's name for it
extern "C" const char *__tsan_default_suppressions() {
  return "race_top:mmap$\n";
}

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  SetBaseEnvironment();
  (void)Options::Get();  // read before any thread changes the environment
  testing::AddGlobalTestEnvironment(new WorkerLifetime);
  return RUN_ALL_TESTS();
}
