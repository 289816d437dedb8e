// The element types as bit patterns, written from their definitions and not from the kernels.
#ifndef PARTCCL_TEST_NUMBERS_H
#define PARTCCL_TEST_NUMBERS_H

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nccl.h"

using Bytes = std::vector<unsigned char>;

struct Format {
  const char *name;
  size_t bytes;
  bool is_signed;
  unsigned exponent_bits;  // 0 for integers

  static const Format &Of(ncclDataType_t type);

  bool is_float() const { return exponent_bits != 0; }
  uint64_t top_bit() const { return uint64_t{1} << ((8 * bytes) - 1); }
  uint64_t all_bits() const { return top_bit() | (top_bit() - 1); }
  unsigned fraction_bits() const { return (8 * bytes) - 1 - exponent_bits; }
  int bias() const { return static_cast<int>(1U << (exponent_bits - 1)) - 1; }
  uint64_t largest_finite() const;

  // Exact, for floats.
  double Widen(uint64_t bits) const;
  // Rounds to nearest even. fp8 saturates, and every NaN becomes the positive all-ones pattern.
  uint64_t Round(double value) const;

  uint64_t Load(const unsigned char *elements, size_t index) const;
  void Store(unsigned char *elements, size_t index, uint64_t bits) const;
};

std::vector<ncclDataType_t> EveryType();

// A seeded hash, from which all test data comes.
uint64_t Mix(uint64_t seed, uint64_t value);

#endif
