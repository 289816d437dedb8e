// What is known of each data type and operator, and the signature that they give a call.
#ifndef PARTCCL_COLL_TYPES_H
#define PARTCCL_COLL_TYPES_H

#include "core/text.h"
#include "kernels/args.h"
#include "nccl.h"

struct data_type {
  const char *name;
  uint8_t bytes;
  uint8_t element;  // enum element
  bool is_signed;
};

extern const struct data_type data_types[ncclNumTypes];

// What all ranks say of a collective. The root and the operation are 0 where there is none.
struct request {
  uint64_t count;  // of a slice, if a buffer is sliced
  ncclDataType_t type;
  enum operation operation;
  enum collective collective;
  int root;
};

const char *collective_name(enum collective collective);

struct signature signature_of_request(const struct request *request);
struct signature signature_of_message(uint64_t bytes, bool sends);
// A bound on the data that one rank of a collective sends or receives.
uint64_t signature_bytes(struct signature signature, int rank_count);
// Accepts any bits, as a signature may come from a peer.
void signature_describe(struct signature signature, struct text *text);

#endif
