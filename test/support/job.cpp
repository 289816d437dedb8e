#include "support/job.h"

#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

#include "support/checks.h"
#include "support/driver.h"

namespace {

// Rank r runs on device r * API_TEST_DEVICE_STRIDE. A job's own environment may set that.
int DeviceStride(const Placement &placement) {
  const char *stride = std::getenv("API_TEST_DEVICE_STRIDE");
  if (stride == nullptr || placement.streams != Streams::kPlain) return 0;
  return static_cast<int>(std::strtol(stride, nullptr, 10));
}

class ProcessRanks {
 public:
  ProcessRanks(const Placement &placement, int process);
  ~ProcessRanks();
  ProcessRanks(const ProcessRanks &) = delete;
  ProcessRanks &operator=(const ProcessRanks &) = delete;

  std::vector<Rank> OfThread(int thread) const;

 private:
  void CreatePartitions();
  client_stream StreamFor(size_t index, size_t lane);

  Placement placement_;
  std::vector<Rank> ranks_;
  std::vector<client_partition *> partitions_;
  std::vector<client_stream> streams_;
};

ProcessRanks::ProcessRanks(const Placement &placement, int process)
    : placement_(placement), ranks_(placement.size() / placement.processes) {
  if (placement.green()) CreatePartitions();
  for (size_t i = 0; i < ranks_.size(); i++) {
    ranks_[i].number = static_cast<int>((process * ranks_.size()) + i);
    ranks_[i].device = ranks_[i].number * DeviceStride(placement);
    ranks_[i].local = i % placement.ranks_per_thread;
    ranks_[i].partition = placement.green_at_init() ? partitions_[i] : nullptr;
  }
  // Lane by lane, as streams are dealt to the hardware queues in turn.
  for (size_t lane = 0; lane < kLanes; lane++) {
    for (size_t i = 0; i < ranks_.size(); i++) ranks_[i].streams.at(lane) = StreamFor(i, lane);
  }
  MUST(Client().device_select(0));
}

ProcessRanks::~ProcessRanks() {
  for (client_stream stream : streams_) MUST(Client().stream_destroy(stream));
  for (client_partition *partition : partitions_) MUST(Client().partition_destroy(partition));
  MUST(Client().device_select(0));
}

std::vector<Rank> ProcessRanks::OfThread(int thread) const {
  const auto first = ranks_.begin() + (ptrdiff_t{thread} * placement_.ranks_per_thread);
  return {first, first + placement_.ranks_per_thread};
}

void ProcessRanks::CreatePartitions() {
  const client_split split = placement_.streams == Streams::kOverlapping ? CLIENT_SPLIT_OVERLAPPING
                                                                         : CLIENT_SPLIT_DISJOINT;
  int compute_units = 0;
  partitions_.resize(ranks_.size());
  MUST(Client().partitions_create(0, static_cast<int>(ranks_.size()), split, partitions_.data(),
                                  &compute_units));
}

client_stream ProcessRanks::StreamFor(size_t index, size_t lane) {
  if (placement_.streams == Streams::kNull && lane == 0) return nullptr;
  if (placement_.streams == Streams::kShared && ranks_[index].local > 0) {
    return ranks_[index - 1].streams.at(lane);
  }
  client_stream stream = nullptr;
  if (placement_.green()) {
    MUST(Client().partition_stream_create(partitions_[index], &stream));
  } else {
    MUST(Client().device_select(ranks_[index].device));
    MUST(Client().stream_create(&stream));
  }
  streams_.push_back(stream);
  return stream;
}

// Ranks that need no admission run without it, so that every such job checks that too.
void AdmitSharedGpu(const Placement &placement) {
  if (Client().kind != CLIENT_CPU && !placement.green_at_init() && DeviceStride(placement) == 0) {
    setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 1);
  } else {
    unsetenv("NCCL_MULTI_RANK_GPU_ENABLE");
  }
}

void Drive(const Job &job, int index, std::vector<Rank> ranks, Window window) {
  Driver driver(job.placement, index, std::move(ranks), window);
  driver.Note("in the test body");
  driver.Barrier();
  job.body(driver);
  driver.Note("finished");
  driver.Barrier();
}

}  // namespace

void RunProcessOfJob(const Job &job, int process) {
  const Placement &placement = job.placement;
  MUST(Client().device_select(0));
  AdmitSharedGpu(placement);
  const ProcessRanks ranks(placement, process);
  std::vector<Window> windows(placement.threads);
  for (Window &window : windows) {
    MUST(Client().allocate(CLIENT_MEMORY_PINNED, Window::kBytes, nullptr, &window.pinned));
  }
  std::vector<std::thread> threads;
  threads.reserve(placement.threads);
  for (int i = 0; i < placement.threads; i++) {
    threads.emplace_back(Drive, job, (process * placement.threads) + i, ranks.OfThread(i),
                         windows[i]);
  }
  for (std::thread &thread : threads) thread.join();
  for (const Window &window : windows) MUST(Client().release(&window.pinned, nullptr));
}
