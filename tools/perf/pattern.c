#include "pattern.h"

#include <string.h>

enum { LARGEST_SCALAR = 2 };

int pattern_scalar(int rank) {
  return 1 + (rank % LARGEST_SCALAR);
}

static int at_most(int count, int64_t limit) {
  return count < limit ? count : (int)limit;
}

static void fit_sum(struct pattern *pattern, int64_t limit) {
  pattern->contributors = at_most(pattern->rank_count, limit / 2);
  pattern->magnitude = limit / pattern->contributors;
}

static void fit_product(struct pattern *pattern, int64_t limit) {
  const int bits = 63 - __builtin_clzll((uint64_t)limit);
  pattern->contributors = at_most(pattern->rank_count, bits);
  pattern->magnitude = INT64_C(1) << (bits / pattern->contributors);
}

// 1 / ranks, each product and each sum may round. Positive values keep the error relative, and few
// contributors keep it small beside the type's precision.
static void fit_rounded_average(struct pattern *pattern, int64_t limit) {
  pattern->contributors = at_most(pattern->rank_count, 1 + (limit / 32));
  pattern->magnitude = limit / pattern->contributors;
  pattern->has_negatives = false;
  pattern->tolerance = (unsigned)pattern->contributors + 1;
}

struct pattern pattern_make(ncclDataType_t type, enum reduction reduction, int rank_count) {
  const int64_t limit = type_exact_limit(type);
  struct pattern pattern = {.type = type,
                            .reduction = reduction,
                            .rank_count = rank_count,
                            .contributors = rank_count,
                            .magnitude = limit,
                            .has_negatives = type_is_signed(type)};
  const bool is_power_of_two = (rank_count & (rank_count - 1)) == 0;
  if (reduction == REDUCE_AVG && type_is_float(type) && !is_power_of_two) {
    fit_rounded_average(&pattern, limit);
  } else if (reduction == REDUCE_SUM || reduction == REDUCE_AVG) {
    fit_sum(&pattern, limit);
  } else if (reduction == REDUCE_MULSUM) {
    fit_sum(&pattern, limit / LARGEST_SCALAR);
  } else if (reduction == REDUCE_PROD) {
    fit_product(&pattern, limit);
  }
  return pattern;
}

static uint64_t hash(int position, int rank) {
  uint64_t bits = (((uint64_t)position << 32) | (uint32_t)rank) + 1;
  for (int round = 0; round < 3; round++) {
    bits *= UINT64_C(0x9e3779b97f4a7c15);
    bits ^= bits >> 29;
  }
  return bits;
}

// The contributors are neighbours, starting at a rank that changes with the position.
static int64_t input_value(const struct pattern *pattern, int position, int rank) {
  if ((position + rank) % pattern->rank_count >= pattern->contributors) {
    return pattern->reduction == REDUCE_PROD ? 1 : 0;
  }
  const uint64_t bits = hash(position, rank);
  const int64_t magnitude = 1 + (int64_t)((bits >> 1) % (uint64_t)pattern->magnitude);
  return pattern->has_negatives && (bits & 1) ? -magnitude : magnitude;
}

static int64_t combine(enum reduction reduction, int64_t left, int64_t right) {
  switch (reduction) {
    case REDUCE_PROD:
      return left * right;
    case REDUCE_MAX:
      return left > right ? left : right;
    case REDUCE_MIN:
      return left < right ? left : right;
    default:
      return left + right;
  }
}

static int64_t reduced_value(const struct pattern *pattern, int position) {
  int64_t result = 0;
  for (int rank = 0; rank < pattern->rank_count; rank++) {
    int64_t value = input_value(pattern, position, rank);
    if (pattern->reduction == REDUCE_MULSUM) value *= pattern_scalar(rank);
    result = rank == 0 ? value : combine(pattern->reduction, result, value);
  }
  return result;
}

static void store_in_both_periods(ncclDataType_t type, unsigned char *elements, size_t position,
                                  uint64_t bits) {
  const size_t bytes = type_bytes(type);
  memcpy(elements + (position * bytes), &bits, bytes);
  memcpy(elements + ((position + PATTERN_PERIOD) * bytes), &bits, bytes);
}

void pattern_write_input(const struct pattern *pattern, int rank, unsigned char *elements) {
  for (int position = 0; position < PATTERN_PERIOD; position++) {
    const uint64_t bits = element_encode(pattern->type, input_value(pattern, position, rank), 1);
    store_in_both_periods(pattern->type, elements, (size_t)position, bits);
  }
}

void pattern_write_result(const struct pattern *pattern, unsigned char *elements) {
  const int divisor = pattern->reduction == REDUCE_AVG ? pattern->rank_count : 1;
  for (int position = 0; position < PATTERN_PERIOD; position++) {
    const uint64_t bits = element_encode(pattern->type, reduced_value(pattern, position), divisor);
    store_in_both_periods(pattern->type, elements, (size_t)position, bits);
  }
}

size_t pattern_count_wrong(const struct pattern *pattern, const unsigned char *actual,
                           const unsigned char *expected, size_t count) {
  const size_t bytes = type_bytes(pattern->type);
  if (memcmp(actual, expected, count * bytes) == 0) return 0;
  size_t wrong = 0;
  for (size_t at = 0; at < count * bytes; at += bytes) {
    uint64_t got = 0;
    uint64_t wanted = 0;
    memcpy(&got, actual + at, bytes);
    memcpy(&wanted, expected + at, bytes);
    wrong += (got > wanted ? got - wanted : wanted - got) > pattern->tolerance;
  }
  return wrong;
}
