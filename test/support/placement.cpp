#include "support/placement.h"

#include <array>

#include "support/invoke.h"
#include "support/options.h"

namespace {

const char *KindName(const Placement &placement) {
  const bool grouped = placement.ranks_per_thread > 1;
  if (placement.processes == 1) return grouped ? "Grouped" : "Threads";
  if (placement.size() == placement.processes) return "Processes";
  return grouped ? "MixedGrouped" : "MixedThreads";
}

}  // namespace

std::string Placement::Name() const {
  static constexpr std::array<const char *, 6> kSuffixes = {
      "", "_SharedStream", "_NullStream", "_GreenContexts", "_GreenOverlapping", "_GreenStreams"};
  return KindName(*this) + std::to_string(size()) + kSuffixes.at(static_cast<size_t>(streams));
}

const char *Placement::ReasonToSkip(const Machine &machine) const {
  if (green() && !machine.green_contexts) return "needs green contexts";
  if ((needs == Needs::kGpu || streams != Streams::kPlain) && !machine.gpu) return "needs a GPU";
  if (needs == Needs::kCpu && machine.gpu) return "is for the CPU back end";
  if (needs == Needs::kCuda && !machine.cuda) return "needs an NVIDIA GPU";
  if (needs == Needs::kAmdDevices && (!machine.gpu || machine.cuda || machine.devices < size())) {
    return "needs an AMD device for each rank";
  }
  if (needs == Needs::kMps && !machine.mps) return "needs MPS";
  if (needs == Needs::kRccl && !IsLinkedWithRccl()) return "is for rccl_api_test";
  if (needs == Needs::kFullRun && Options::Get().brief) return "is too large for a brief run";
  return nullptr;
}

Placement Threads(int ranks, Streams streams) {
  return {1, ranks, 1, streams};
}

Placement Grouped(int ranks, Streams streams) {
  return {1, 1, ranks, streams};
}

Placement Processes(int ranks, Streams streams) {
  return {ranks, 1, 1, streams};
}

Placement MixedThreads() {
  return {2, 2, 1};
}

Placement MixedGrouped() {
  return {2, 1, 2};
}

Placement Only(Needs needs, Placement placement) {
  placement.needs = needs;
  return placement;
}

Placement WithEnvironment(const char *environment, Placement placement) {
  placement.environment = environment;
  return placement;
}

Placements Typical() {
  return {Threads(3), Grouped(3), Processes(3), MixedThreads()};
}
