// The buffers of captured calls, which other processes map for as long as the graph exists.
#include <optional>

#include "support/graphs.h"
#include "support/job_test.h"
#include "support/resources.h"

namespace {

constexpr size_t kCount = 5000011;

bool SharesForGraphs() {
  return Client().kind == CLIENT_CUDA;
}

void CaptureAndReplay(Driver &driver, const Comm &comm, Batch &batch,
                      std::optional<Graphs> &graphs) {
  graphs.emplace(driver, [&] { batch.IssueAll(comm); });
  graphs->Launch(0, -1);
  batch.Check();
}

JOB_TEST(GraphMemory, IsSharedUnlessForbidden, Only(Needs::kGpu, Processes(2))) {
  const ScopedSettings logged(driver, {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "TUNING"}});
  for (const bool allowed : {true, false}) {
    const Comm comm(driver, kDirect, {{"NCCL_GRAPH_REGISTER", allowed ? "1" : "0"}});
    Batch batch(driver, Sums({kCount}));
    std::optional<Graphs> graphs;
    CaptureAndReplay(driver, comm, batch, graphs);
    const bool shared = driver.TakeOutput().find("buffers are not shared") == std::string::npos;
    EXPECT_EQ(shared, allowed && SharesForGraphs());
  }
}

// The second batch is likely to get the first one's addresses.
JOB_TEST(GraphMemory, AnOldGraphsMappingsServeNoOtherCall, Only(Needs::kGpu, Processes(3))) {
  std::optional<Graphs> old_graphs;
  const Comm comm(driver, kDirect);
  {
    Batch batch(driver, Sums({kCount}));
    CaptureAndReplay(driver, comm, batch, old_graphs);
  }
  RunCalls(driver, comm, Sums({kCount}));
  Batch batch(driver, Sums({kCount}));
  std::optional<Graphs> graphs;
  CaptureAndReplay(driver, comm, batch, graphs);
}

JOB_TEST(GraphMemory, ComesBackOnceTheGraphIsGone, Only(Needs::kGpu, Processes(2))) {
  const Comm comm(driver, kDirect);
  ExpectNoLeaks(driver, 4, [&] {
    Batch batch(driver, Sums({kCount}));
    std::optional<Graphs> graphs;
    CaptureAndReplay(driver, comm, batch, graphs);
  });
}

}  // namespace
