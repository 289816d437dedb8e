#include "support/call.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace {

struct Traits {
  const char *name;
  bool reduces;
  bool has_root;
  bool input_has_parts;
  bool output_has_parts;
};

const Traits &TraitsOf(Operation operation) {
  static constexpr std::array<Traits, 11> kTraits = {{
      {"AllReduce", true, false, false, false},
      {"Reduce", true, true, false, false},
      {"ReduceScatter", true, false, true, false},
      {"Broadcast", false, true, false, false},
      {"AllGather", false, false, false, true},
      {"AlltoAll", false, false, true, true},
      {"Gather", false, true, false, true},
      {"Scatter", false, true, true, false},
      {"message", false, false, false, false},
      {"AlltoAllv", false, false, true, true},
      {"AllReduceWithBias", true, false, false, false},
  }};
  return kTraits.at(static_cast<size_t>(operation));
}

size_t PartCount(const Call &call) {
  return call.operation == Operation::kAlltoAllv ? call.count + 1 : call.count;
}

bool IsSource(const Call &call, int rank) {
  const bool only_root = call.operation == Operation::kBroadcast ||
                         call.operation == Operation::kScatter ||
                         call.operation == Operation::kMessage;
  return !only_root || rank == call.root;
}

bool IsTarget(const Call &call, int rank) {
  if (call.operation == Operation::kMessage) return rank == call.receiver;
  const bool only_root =
      call.operation == Operation::kReduce || call.operation == Operation::kGather;
  return !only_root || rank == call.root;
}

std::vector<Delivery> DeliveriesTo(const Call &call, int rank, int ranks) {
  const Traits &traits = TraitsOf(call.operation);
  const size_t from = traits.input_has_parts ? rank * call.count : 0;
  if (traits.reduces) return {{Delivery::kReduced, from, 0, call.count}};
  if (!traits.output_has_parts) return {{call.root, from, 0, call.count}};
  std::vector<Delivery> deliveries(ranks);
  for (int source = 0; source < ranks; source++) {
    deliveries[source] = call.operation == Operation::kAlltoAllv
                             ? UnevenDelivery(call, source, rank, ranks)
                             : Delivery{source, from, source * call.count, call.count};
  }
  return deliveries;
}

}  // namespace

bool Call::reduces() const {
  return TraitsOf(operation).reduces;
}

bool Call::has_root() const {
  return TraitsOf(operation).has_root;
}

bool Call::has_parts() const {
  return TraitsOf(operation).input_has_parts || TraitsOf(operation).output_has_parts;
}

bool Call::may_be_in_place() const {
  return operation != Operation::kAlltoAll && operation != Operation::kAlltoAllv;
}

int Call::Ranks(int job_size) const {
  return members != nullptr ? static_cast<int>(members->size()) : job_size;
}

int Call::RankOf(int job_rank) const {
  if (members == nullptr) return job_rank;
  const auto found = std::find(members->begin(), members->end(), job_rank);
  return found == members->end() ? -1 : static_cast<int>(found - members->begin());
}

std::string Call::Describe() const {
  static constexpr std::array<const char *, kOpCount> kOpNames = {
      " sum", " prod", " max", " min", " avg", " premul(host)", " premul(device)"};
  static constexpr std::array<const char *, 3> kSpellings = {"", "Config", " (other spelling)"};
  static constexpr std::array<const char *, 3> kAlignments = {"", ", element-aligned",
                                                              ", byte-aligned"};
  std::string text = std::string(NameOf(operation)) + kSpellings.at(static_cast<size_t>(spelling)) +
                     " of " + std::to_string(count) + " " + format().name;
  if (reduces()) text += kOpNames.at(static_cast<size_t>(op));
  if (has_root()) text += ", root " + std::to_string(root);
  if (operation == Operation::kMessage) {
    text += " from " + std::to_string(root) + " to " + std::to_string(receiver);
  }
  if (in_place) text += ", in place";
  text += kAlignments.at(static_cast<size_t>(alignment));
  if (input_shift + output_shift != 0) {
    text += ", shifted by " + std::to_string(input_shift) + " and " + std::to_string(output_shift);
  }
  if (members == nullptr) return text;
  text += ", among";
  for (const int member : *members) text += " " + std::to_string(member);
  return text;
}

const char *NameOf(Operation operation) {
  return TraitsOf(operation).name;
}

Call CallOf(Operation operation, size_t count, int root, ncclDataType_t type) {
  Call call = {count, type};
  call.operation = operation;
  call.root = root;
  return call;
}

Call MessageOf(int sender, int receiver, size_t bytes) {
  Call call = CallOf(Operation::kMessage, bytes, sender, ncclUint8);
  call.receiver = receiver;
  return call;
}

Indices IndicesBy(size_t first, size_t end, const std::function<uint64_t(size_t index)> &key) {
  Indices indices = IndicesFrom(first, end);
  std::sort(indices.begin(), indices.end(),
            [&](size_t a, size_t b) { return std::pair(key(a), a) < std::pair(key(b), b); });
  return indices;
}

Indices IndicesFrom(size_t first, size_t end) {
  Indices indices(end - first);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

Indices ShufflePairs(const Calls &messages, size_t first, size_t end, uint64_t seed) {
  return IndicesBy(first, end, [&](size_t index) {
    return Mix(seed, Mix(messages[index].root, messages[index].receiver));
  });
}

Portion PortionOf(const Call &call, int rank, int ranks) {
  Portion portion;
  if (rank < 0) return portion;
  const Traits &traits = TraitsOf(call.operation);
  portion.input_count = traits.input_has_parts ? ranks * PartCount(call) : call.count;
  portion.output_count = traits.output_has_parts ? ranks * PartCount(call) : call.count;
  if (traits.output_has_parts && !traits.input_has_parts) portion.input_start = rank * call.count;
  if (traits.input_has_parts && !traits.output_has_parts) portion.output_start = rank * call.count;
  portion.reads = IsSource(call, rank);
  if (IsTarget(call, rank)) portion.deliveries = DeliveriesTo(call, rank, ranks);
  if (call.operation == Operation::kMessage || (call.null_if_unused && !call.in_place)) {
    if (!portion.reads) portion.input_count = 0;
    if (portion.deliveries.empty()) portion.output_count = 0;
  }
  return portion;
}

Delivery UnevenDelivery(const Call &call, int sender, int receiver, int ranks) {
  const uint64_t noise = Mix(Mix(call.count, sender), receiver);
  const size_t count = noise % 4 == 0 ? 0 : call.count >> ((noise >> 8U) % 4 * 3);
  return {sender, (ranks - 1 - receiver) * PartCount(call), (sender * PartCount(call)) + 1, count};
}
