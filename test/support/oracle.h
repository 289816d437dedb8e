// What goes into a call, and what must come out.
#ifndef PARTCCL_TEST_ORACLE_H
#define PARTCCL_TEST_ORACLE_H

#include <cstdint>
#include <string>
#include <vector>

#include "support/numbers.h"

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

struct Call {
  size_t count = 1;
  ncclDataType_t type = ncclFloat32;
  Op op = Op::kSum;
  bool in_place = false;
  Alignment alignment = Alignment::kLine;
  Values values = Values::kOrdinary;
  double constant = 0;
  // Data repeats after this many elements. A prime, so that no stride of the library hides in it.
  size_t period = 251;

  const Format &format() const { return Format::Of(type); }
  size_t bytes() const { return count * format().bytes; }
  bool has_scalars() const { return op >= Op::kPreMulHost; }
  std::string Describe() const;
};

// One period of a call's data.
struct CallData {
  std::vector<Bytes> inputs;      // by rank
  std::vector<uint64_t> scalars;  // by rank, for PreMulSum
  Bytes result;
};

CallData MakeCallData(const Call &call, uint64_t seed, int ranks);

// One element of the result, from each rank's element and scalar.
uint64_t Reduce(const Format &format, Op op, const std::vector<uint64_t> &inputs,
                const std::vector<uint64_t> &scalars);

#endif
