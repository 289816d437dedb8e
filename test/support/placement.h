// Where the ranks of a job run.
#ifndef PARTCCL_TEST_PLACEMENT_H
#define PARTCCL_TEST_PLACEMENT_H

#include <cstdint>
#include <string>
#include <vector>

enum class Streams : uint8_t {
  kPlain,          // each rank has its own; on the CPU, NULL
  kShared,         // the ranks of a thread use the same ones
  kNull,           // the NULL stream of a GPU
  kGreenContexts,  // each rank has a green context, which is current at init
  kOverlapping,    // likewise, and all of them get the same SMs
  kGreenStreams    // streams of green contexts, with the primary context current
};

enum class Needs : uint8_t { kNothing, kGpu, kCpu, kFullRun, kCuda, kMps, kRccl, kAmdDevices };

// What a job may depend on. Only a worker may ask the GPU's runtime.
struct Machine {
  bool gpu;
  bool green_contexts;
  bool mps;
  bool cuda;
  int devices;
};

struct Placement {
  int processes;
  int threads;  // in each process
  int ranks_per_thread;
  Streams streams = Streams::kPlain;
  Needs needs = Needs::kNothing;
  // NAME=value words. A job that has some gets new processes, for what is read once a process.
  // The first % stands for the process's number.
  const char *environment = nullptr;

  int drivers() const { return processes * threads; }
  int size() const { return drivers() * ranks_per_thread; }
  bool green() const { return streams >= Streams::kGreenContexts; }
  bool green_at_init() const { return green() && streams != Streams::kGreenStreams; }

  // Such as Threads8_GreenContexts.
  std::string Name() const;
  // NULL if the job can run.
  const char *ReasonToSkip(const Machine &machine) const;
};

using Placements = std::vector<Placement>;

Placement Threads(int ranks, Streams streams = Streams::kPlain);
// One thread drives all ranks, in groups.
Placement Grouped(int ranks, Streams streams = Streams::kPlain);
Placement Processes(int ranks, Streams streams = Streams::kPlain);
// Two processes of two ranks each.
Placement MixedThreads();
Placement MixedGrouped();

Placement Only(Needs needs, Placement placement);
Placement WithEnvironment(const char *environment, Placement placement);

// One placement of each kind, with few ranks.
Placements Typical();

#endif
