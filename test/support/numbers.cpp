#include "support/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace {

// OCP e4m3 gives its top exponent to numbers, and keeps only the all-ones pattern for NaN.
bool HasInfinity(const Format &format) {
  return format.exponent_bits != 4;
}

double Magnitude(const Format &format, uint64_t bits) {
  if (bits > format.largest_finite()) {
    return HasInfinity(format) && bits == format.largest_finite() + 1 ? INFINITY : NAN;
  }
  const uint64_t exponent = std::max<uint64_t>(bits >> format.fraction_bits(), 1);
  const uint64_t significand = bits - ((exponent - 1) << format.fraction_bits());
  return std::ldexp(static_cast<double>(significand),
                    static_cast<int>(exponent - format.fraction_bits()) - format.bias());
}

uint64_t RoundMagnitude(const Format &format, double magnitude) {
  const uint64_t overflow = format.largest_finite() + (format.bytes == 1 ? 0 : 1);
  if (std::isinf(magnitude)) return overflow;
  if (magnitude == 0) return 0;
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias());
  const double significand =
      std::nearbyint(std::ldexp(magnitude, static_cast<int>(format.fraction_bits()) - exponent));
  // The significand's leading one, and any carry out of it, add to the exponent field.
  const auto field = static_cast<uint64_t>(exponent) + format.bias() - 1;
  return std::min((field << format.fraction_bits()) + static_cast<uint64_t>(significand), overflow);
}

}  // namespace

const Format &Format::Of(ncclDataType_t type) {
  static constexpr std::array<Format, ncclNumTypes> kFormats = {{
      {"int8", 1, true, 0},
      {"uint8", 1, false, 0},
      {"int32", 4, true, 0},
      {"uint32", 4, false, 0},
      {"int64", 8, true, 0},
      {"uint64", 8, false, 0},
      {"float16", 2, true, 5},
      {"float32", 4, true, 8},
      {"float64", 8, true, 11},
      {"bfloat16", 2, true, 8},
      {"e4m3", 1, true, 4},
      {"e5m2", 1, true, 5},
  }};
  return kFormats.at(type);
}

uint64_t Format::largest_finite() const {
  return top_bit() - (HasInfinity(*this) ? uint64_t{1} << fraction_bits() : 1) - 1;
}

double Format::Widen(uint64_t bits) const {
  const double magnitude = Magnitude(*this, bits & ~top_bit());
  return (bits & top_bit()) != 0 ? -magnitude : magnitude;
}

uint64_t Format::Round(double value) const {
  if (std::isnan(value)) return top_bit() - 1;
  return (std::signbit(value) ? top_bit() : 0) | RoundMagnitude(*this, std::fabs(value));
}

uint64_t Format::Load(const unsigned char *elements, size_t index) const {
  uint64_t bits = 0;
  for (size_t i = 0; i < bytes; i++) bits |= uint64_t{elements[(index * bytes) + i]} << (8 * i);
  return bits;
}

void Format::Store(unsigned char *elements, size_t index, uint64_t bits) const {
  for (size_t i = 0; i < bytes; i++) elements[(index * bytes) + i] = bits >> (8 * i);
}

std::vector<ncclDataType_t> EveryType() {
  std::vector<ncclDataType_t> types;
  types.reserve(ncclNumTypes);
  for (int type = 0; type < ncclNumTypes; type++) types.push_back(ncclDataType_t(type));
  return types;
}

// SplitMix64.
uint64_t Mix(uint64_t seed, uint64_t value) {
  uint64_t bits = seed + ((value + 1) * 0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}
