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

struct signature signature_of_all_reduce(uint64_t count, ncclDataType_t type,
                                         enum operation operation);
// Accepts any bits, as a signature may come from a peer.
void signature_describe(struct signature signature, struct text *text);

#endif
