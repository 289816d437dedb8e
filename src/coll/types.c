#include "coll/types.h"

#include <inttypes.h>

enum { COLLECTIVE_ALL_REDUCE = 1, TYPE_SHIFT = 8, OPERATION_SHIFT = 16 };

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

struct signature signature_of_all_reduce(uint64_t count, ncclDataType_t type,
                                         enum operation operation) {
  return (struct signature){
      count, COLLECTIVE_ALL_REDUCE | (type << TYPE_SHIFT) | (operation << OPERATION_SHIFT)};
}

void signature_describe(struct signature signature, struct text *text) {
  const uint8_t type = signature.kind >> TYPE_SHIFT;
  const uint8_t operation = signature.kind >> OPERATION_SHIFT;
  if ((uint8_t)signature.kind != COLLECTIVE_ALL_REDUCE || type >= ncclNumTypes ||
      operation > OPERATION_SCALED_SUM) {
    text_append(text, "an unknown call");
    return;
  }
  text_append(text, "AllReduce(%" PRIu64 " x %s, %s)", signature.count, data_types[type].name,
              operation_names[operation]);
}
