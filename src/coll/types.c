#include "coll/types.h"

#include <inttypes.h>

enum { TYPE_SHIFT = 8, OPERATION_SHIFT = 16, ROOT_SHIFT = 24 };

const struct data_type data_types[ncclNumTypes] = {
    [ncclInt8] = {"int8", 1, ELEMENT_i8, true},
    [ncclUint8] = {"uint8", 1, ELEMENT_i8, false},
    [ncclInt32] = {"int32", 4, ELEMENT_i32, true},
    [ncclUint32] = {"uint32", 4, ELEMENT_i32, false},
    [ncclInt64] = {"int64", 8, ELEMENT_i64, true},
    [ncclUint64] = {"uint64", 8, ELEMENT_i64, false},
    [ncclFloat16] = {"float16", 2, ELEMENT_f16, true},
    [ncclFloat32] = {"float32", 4, ELEMENT_f32, true},
    [ncclFloat64] = {"float64", 8, ELEMENT_f64, true},
    [ncclBfloat16] = {"bfloat16", 2, ELEMENT_bf16, true},
    [ncclFloat8e4m3] = {"float8e4m3", 1, ELEMENT_e4m3, true},
    [ncclFloat8e5m2] = {"float8e5m2", 1, ELEMENT_e5m2, true},
};

static const char *const operation_names[] = {
    [OPERATION_SUM] = "sum", [OPERATION_PRODUCT] = "prod", [OPERATION_MAX] = "max",
    [OPERATION_MIN] = "min", [OPERATION_AVERAGE] = "avg",  [OPERATION_SCALED_SUM] = "PreMulSum"};

static const char *const collective_names[UINT8_MAX + 1] = {
    [COLLECTIVE_ALL_REDUCE] = "AllReduce",
    [COLLECTIVE_REDUCE] = "Reduce",
    [COLLECTIVE_REDUCE_SCATTER] = "ReduceScatter",
    [COLLECTIVE_BROADCAST] = "Broadcast",
    [COLLECTIVE_SCATTER] = "Scatter",
    [COLLECTIVE_ALL_GATHER] = "AllGather",
    [COLLECTIVE_GATHER] = "Gather",
    [COLLECTIVE_ALL_TO_ALL] = "AlltoAll"};

const char *collective_name(enum collective collective) {
  return collective_names[collective];
}

struct signature signature_of_request(const struct request *request) {
  return (struct signature){request->count, request->collective | (request->type << TYPE_SHIFT) |
                                                (request->operation << OPERATION_SHIFT) |
                                                ((uint32_t)request->root << ROOT_SHIFT)};
}

struct signature signature_of_message(uint64_t bytes, bool sends) {
  return (struct signature){bytes, sends ? SIGNATURE_SEND : SIGNATURE_RECV};
}

static struct request request_of(struct signature signature) {
  const uint32_t kind = signature.kind;
  return (struct request){signature.count, (uint8_t)(kind >> TYPE_SHIFT),
                          (uint8_t)(kind >> OPERATION_SHIFT), (uint8_t)kind,
                          (int)(kind >> ROOT_SHIFT)};
}

uint64_t signature_bytes(struct signature signature, int rank_count) {
  const struct request call = request_of(signature);
  if (call.type >= ncclNumTypes) return 0;
  return call.count * data_types[call.type].bytes *
         (HAS_FLOW(call, SEND_SLICED | RECV_SLICED) ? rank_count : 1);
}

void signature_describe(struct signature signature, struct text *text) {
  const uint32_t kind = signature.kind;
  if (kind == SIGNATURE_SEND || kind == SIGNATURE_RECV) {
    text_append(text, "%s(%" PRIu64 " bytes)", kind == SIGNATURE_SEND ? "Send" : "Recv",
                signature.count);
    return;
  }
  const struct request call = request_of(signature);
  if (!collective_name(call.collective) || call.type >= ncclNumTypes ||
      call.operation > OPERATION_SCALED_SUM) {
    text_append(text, "an unknown call");
    return;
  }
  text_append(text, "%s(%" PRIu64 " x %s", collective_name(call.collective), call.count,
              data_types[call.type].name);
  if (!ONLY_MOVES(call)) text_append(text, ", %s", operation_names[call.operation]);
  if (HAS_FLOW(call, FROM_ROOT | TO_ROOT)) text_append(text, ", root %d", call.root);
  text_append(text, ")");
}
