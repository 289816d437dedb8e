#include "elements.h"

#include <math.h>

const char *const type_names[] = {"int8",   "uint8",  "int32", "uint32", "int64",
                                  "uint64", "half",   "float", "double", "bfloat16",
                                  "f8e4m3", "f8e5m2", NULL};
const char *const reduction_names[] = {"sum", "prod", "max", "min", "avg", "mulsum", NULL};

static const struct format {
  int bits;
  int exponent_bits;  // 0 for integers
  bool is_signed;
} formats[ncclNumTypes] = {
    [ncclInt8] = {8, 0, true},       [ncclUint8] = {8, 0, false},
    [ncclInt32] = {32, 0, true},     [ncclUint32] = {32, 0, false},
    [ncclInt64] = {64, 0, true},     [ncclUint64] = {64, 0, false},
    [ncclFloat16] = {16, 5, true},   [ncclFloat32] = {32, 8, true},
    [ncclFloat64] = {64, 11, true},  [ncclBfloat16] = {16, 8, true},
    [ncclFloat8e4m3] = {8, 4, true}, [ncclFloat8e5m2] = {8, 5, true},
};

size_t type_bytes(ncclDataType_t type) {
  return (size_t)formats[type].bits / 8;
}

bool type_is_float(ncclDataType_t type) {
  return formats[type].exponent_bits != 0;
}

bool type_is_signed(ncclDataType_t type) {
  return formats[type].is_signed;
}

int64_t type_exact_limit(ncclDataType_t type) {
  const struct format *format = &formats[type];
  if (type_is_float(type)) return INT64_C(1) << (format->bits - format->exponent_bits);
  if (format->bits == 64) return INT64_MAX;
  return (INT64_C(1) << (format->bits - format->is_signed)) - 1;
}

static uint64_t encode_float(const struct format *format, double value) {
  if (value == 0) return 0;
  const int fraction_bits = format->bits - 1 - format->exponent_bits;
  const int least_exponent = 2 - (1 << (format->exponent_bits - 1));
  const int exponent = ilogb(value) > least_exponent ? ilogb(value) : least_exponent;
  // The significand's leading bit, and any carry from rounding, add to the exponent field.
  const uint64_t significand = (uint64_t)llrint(ldexp(fabs(value), fraction_bits - exponent));
  const uint64_t magnitude = ((uint64_t)(exponent - least_exponent) << fraction_bits) + significand;
  return ((uint64_t)(value < 0) << (format->bits - 1)) | magnitude;
}

uint64_t element_encode(ncclDataType_t type, int64_t numerator, int denominator) {
  if (type_is_float(type)) return encode_float(&formats[type], (double)numerator / denominator);
  return (uint64_t)(numerator / denominator);
}

MPI_Datatype type_in_mpi(ncclDataType_t type) {
  const MPI_Datatype types[] = {MPI_INT8_T,        MPI_UINT8_T, MPI_INT32_T,
                                MPI_UINT32_T,      MPI_INT64_T, MPI_UINT64_T,
                                MPI_DATATYPE_NULL, MPI_FLOAT,   MPI_DOUBLE};
  return type <= ncclFloat64 ? types[type] : MPI_DATATYPE_NULL;
}

MPI_Op reduction_in_mpi(enum reduction reduction) {
  const MPI_Op operators[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN};
  return reduction <= REDUCE_MIN ? operators[reduction] : MPI_OP_NULL;
}
