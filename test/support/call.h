// One description for every operation, and what it means for each rank's buffers.
#ifndef PARTCCL_TEST_CALL_H
#define PARTCCL_TEST_CALL_H

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/numbers.h"

// A message is a Send and its Recv. Only librccl has the last two.
enum class Operation : uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kAlltoAll,
  kGather,
  kScatter,
  kMessage,
  kAlltoAllv,
  kAllReduceWithBias
};

// kOther is Bcast in place, librccl's AllToAll and AllToAllv, a Recv before its Send on one rank,
// and otherwise a NULL config.
enum class Spelling : uint8_t { kPlain, kConfig, kOther };

// The first five have NCCL's values.
enum class Op : uint8_t { kSum, kProd, kMax, kMin, kAvg, kPreMulHost, kPreMulDevice };
constexpr unsigned kOpCount = 7;

enum class Values : uint8_t {
  kOrdinary,  // of like magnitude, so that every rank's share shows in a sum
  kAnyBits,   // also random patterns, denormals, zeros, infinities and NaNs
  kConstant
};

// Where buffers start. Offsets differ between ranks, and between input and output.
enum class Alignment : uint8_t { kLine, kElement, kByte };

// Ranks in it are those of the communicator.
struct Call {
  size_t count = 1;  // as the function takes it; for AlltoAllv, the most that a pair exchanges
  ncclDataType_t type = ncclFloat32;
  Op op = Op::kSum;
  bool in_place = false;
  Alignment alignment = Alignment::kLine;
  Values values = Values::kOrdinary;
  double constant = 0;
  // Data repeats after this many elements. A prime, so that no stride of the library hides in it.
  size_t period = 251;
  Operation operation = Operation::kAllReduce;
  int root = 0;  // or a message's sender
  int receiver = 0;
  Spelling spelling = Spelling::kPlain;
  bool null_if_unused = false;
  // Bytes that all ranks add to what `alignment` gives.
  uint8_t input_shift = 0;
  uint8_t output_shift = 0;
  // The job's rank for each of the communicator's, unless they are the same.
  const std::vector<int> *members = nullptr;

  const Format &format() const { return Format::Of(type); }
  size_t bytes() const { return count * format().bytes; }
  bool reduces() const;
  bool has_root() const;
  bool has_scalars() const { return reduces() && op >= Op::kPreMulHost; }
  // Whether some buffer holds `count` elements for each rank.
  bool has_parts() const;
  bool may_be_in_place() const;
  int Ranks(int job_size) const;
  // Negative if it is not in the communicator.
  int RankOf(int job_rank) const;
  std::string Describe() const;
};

using Calls = std::vector<Call>;

const char *NameOf(Operation operation);
Call CallOf(Operation operation, size_t count, int root = 0, ncclDataType_t type = ncclFloat32);
Call MessageOf(int sender, int receiver, size_t bytes);

using Indices = std::vector<size_t>;

// Those from `first` to before `end`. Indices with equal keys stay in order.
Indices IndicesBy(size_t first, size_t end, const std::function<uint64_t(size_t index)> &key);
Indices IndicesFrom(size_t first, size_t end);
// An order of these messages in which each pair's keep theirs.
Indices ShufflePairs(const Calls &messages, size_t first, size_t end, uint64_t seed);

// A run of a rank's output, and where it comes from. Positions are in elements.
struct Delivery {
  static constexpr int kReduced = -1;

  int source;  // the rank whose input it is, or kReduced
  size_t from;
  size_t to;
  size_t count;
};

// A rank's part in a call. A buffer that the rank does not use may have a size all the same.
struct Portion {
  size_t input_count = 0;
  size_t output_count = 0;
  // Where the two lie in the one buffer of a call in place.
  size_t input_start = 0;
  size_t output_start = 0;
  bool reads = false;
  std::vector<Delivery> deliveries;
};

Portion PortionOf(const Call &call, int rank, int ranks);
// What goes from one rank to another in an AlltoAllv. Counts vary, and buffers have gaps.
Delivery UnevenDelivery(const Call &call, int sender, int receiver, int ranks);

#endif
