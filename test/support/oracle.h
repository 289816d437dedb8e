// What goes into a call, and what must come out.
#ifndef PARTCCL_TEST_ORACLE_H
#define PARTCCL_TEST_ORACLE_H

#include <cstdint>
#include <vector>

#include "support/call.h"

// One period of a call's data.
struct CallData {
  std::vector<Bytes> inputs;      // by rank, as are the next two
  std::vector<uint64_t> scalars;  // for PreMulSum
  std::vector<Bytes> biases;
  Bytes result;  // of reducing the inputs
};

CallData MakeCallData(const Call &call, uint64_t seed, int ranks);
Bytes ReduceAll(const Call &call, const CallData &data);
// One period of what a delivery to `rank` is cut from.
Bytes SourceOf(const Call &call, const CallData &data, const Delivery &delivery, int rank);

// One element of the result, from each rank's element and scalar.
uint64_t Reduce(const Format &format, Op op, const std::vector<uint64_t> &inputs,
                const std::vector<uint64_t> &scalars);

#endif
