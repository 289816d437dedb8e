// Makes the library's call that a description stands for.
#ifndef PARTCCL_TEST_INVOKE_H
#define PARTCCL_TEST_INVOKE_H

#include <vector>

#include "client.h"
#include "support/call.h"

struct Operands {
  const void *send;
  void *receive;
  void *device_scalar = nullptr;
  const void *bias = nullptr;
  uint64_t host_scalar = 0;
};

bool IsLinkedWithRccl();
// Those that the library under test has.
std::vector<Operation> EveryCollective();
std::vector<Operation> EveryOperation();

// `rank` and `ranks` are those of `comm`. Of a message, a rank makes the halves that are its own.
ncclResult_t Invoke(const Call &call, const Operands &operands, int rank, int ranks,
                    ncclComm_t comm, client_stream stream);

#endif
