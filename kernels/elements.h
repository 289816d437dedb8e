// Element types: how each widens to the type it is accumulated in, and is rounded back.
// Every platform gives the same bits; a NaN comes out as the positive all-ones pattern.
#ifndef PARTCCL_KERNELS_ELEMENTS_H
#define PARTCCL_KERNELS_ELEMENTS_H

#include "kernels/platform/platform.h"

namespace {

template <class Number>
DEVICE bool is_nan(Number value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

template <class Unsigned>
struct Integer {
  using Bits = Unsigned;
  using Wide = Unsigned;
  using WideBits = Unsigned;
  static constexpr int kBytes = sizeof(Bits);
  static constexpr bool kIsFloat = false;
  static DEVICE Wide widen(Bits bits) { return bits; }
  static DEVICE Bits narrow(Wide value) { return value; }
};

template <class Real, class Unsigned>
struct NativeFloat {
  using Bits = Unsigned;
  using Wide = Real;
  using WideBits = Unsigned;
  static constexpr int kBytes = sizeof(Bits);
  static constexpr bool kIsFloat = true;
  static DEVICE Wide widen(Bits bits) { return bit_cast<Real>(bits); }
  static DEVICE Bits narrow(Wide value) {
    return is_nan(value) ? ~Bits{0} >> 1 : bit_cast<Bits>(value);
  }
};

template <class Unsigned>
struct NarrowFloat {
  using Bits = Unsigned;
  using Wide = float;
  using WideBits = uint32_t;
  static constexpr int kBytes = sizeof(Bits);
  static constexpr bool kIsFloat = true;
};

// Drops `Shift` low bits, to nearest and ties to even.
template <int Shift>
DEVICE uint32_t round_off(uint32_t bits) {
  return (bits + ((1U << (Shift - 1)) - 1) + ((bits >> Shift) & 1)) >> Shift;
}

enum class Specials {
  kIeee,     // the top exponent holds infinity and NaN
  kOnlyNan,  // all ones is NaN
  kFnuz,     // the pattern of -0 is NaN
};

// Conversions without branches, so that CPUs vectorise them. Overflow gives the code `Ceiling`.
template <class Unsigned, int Mantissa, int Bias, Specials Kind, uint32_t Ceiling>
struct SoftFloat : NarrowFloat<Unsigned> {
  static constexpr int kSignAt = (8 * sizeof(Unsigned)) - 1;
  static constexpr uint32_t kSign = 1U << kSignAt;
  static constexpr int kShift = 23 - Mantissa;
  static constexpr uint32_t kRebias = (127U - Bias) << 23;
  static constexpr uint32_t kInfinity = 0x7f800000;
  // In this binade one unit of float32 is one unit of our subnormals.
  static constexpr uint32_t kSubnormalBase = kRebias + ((kShift + 1U) << 23);

  static DEVICE float widen(Unsigned bits) {
    const uint32_t magnitude = bits & (kSign - 1);
    const float subnormal =
        bit_cast<float>(kSubnormalBase + magnitude) - bit_cast<float>(uint32_t{kSubnormalBase});
    uint32_t wide = (magnitude << kShift) + kRebias;
    wide = magnitude >> Mantissa == 0 ? bit_cast<uint32_t>(subnormal) : wide;
    if constexpr (Kind == Specials::kIeee) {
      wide |= magnitude >> Mantissa == (kSign - 1) >> Mantissa ? kInfinity : 0;
    } else {
      const bool nan = Kind == Specials::kFnuz ? bits == kSign : magnitude == kSign - 1;
      wide |= nan ? ~0U : 0;
    }
    return bit_cast<float>(wide | ((bits & kSign) << (31 - kSignAt)));
  }

  static DEVICE Unsigned narrow(float value) {
    const auto bits = bit_cast<uint32_t>(value);
    const uint32_t magnitude = smaller(bits & ~0U >> 1, (Ceiling << kShift) + kRebias);
    const float subnormal = bit_cast<float>(magnitude) + bit_cast<float>(uint32_t{kSubnormalBase});
    const uint32_t code = magnitude < kRebias + (1U << 23)
                              ? bit_cast<uint32_t>(subnormal) - kSubnormalBase
                              : round_off<kShift>(magnitude - kRebias);
    const uint32_t sign = Kind == Specials::kFnuz && code == 0 ? 0 : (bits >> 31) << kSignAt;
    constexpr uint32_t kNan = Kind == Specials::kFnuz ? kSign : kSign - 1;
    return static_cast<Unsigned>(is_nan(value) ? kNan : code | sign);
  }
};

using E4m3Ocp = SoftFloat<uint8_t, 3, 7, Specials::kOnlyNan, 0x7e>;
using E5m2Ocp = SoftFloat<uint8_t, 2, 15, Specials::kIeee, 0x7b>;
using E4m3Fnuz = SoftFloat<uint8_t, 3, 8, Specials::kFnuz, 0x7f>;
using E5m2Fnuz = SoftFloat<uint8_t, 2, 16, Specials::kFnuz, 0x7f>;

using Element_i8 = Integer<uint8_t>;
using Element_i32 = Integer<uint32_t>;
using Element_i64 = Integer<uint64_t>;
using Element_f32 = NativeFloat<float, uint32_t>;
using Element_f64 = NativeFloat<double, uint64_t>;

struct Element_bf16 : NarrowFloat<uint16_t> {
  static DEVICE float widen(uint16_t bits) { return bit_cast<float>(uint32_t{bits} << 16); }
  static DEVICE uint16_t narrow(float value) {
#ifdef __NVCC__
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const uint32_t rounded = round_off<16>(bit_cast<uint32_t>(value));
    return static_cast<uint16_t>(is_nan(value) ? 0x7fff : rounded);
#endif
  }
};

#ifdef __NVCC__
struct Element_f16 : NarrowFloat<uint16_t> {
  static DEVICE float widen(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  static DEVICE uint16_t narrow(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
};
#elif defined(__HIP__)
struct Element_f16 : NarrowFloat<uint16_t> {
  static DEVICE float widen(uint16_t bits) { return static_cast<float>(bit_cast<_Float16>(bits)); }
  static DEVICE uint16_t narrow(float value) {
    return is_nan(value) ? 0x7fff : bit_cast<uint16_t>(static_cast<_Float16>(value));
  }
};
#else
using Element_f16 = SoftFloat<uint16_t, 10, 15, Specials::kIeee, 0x7c00>;
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
#define DEFINE_FP8(format)                                                             \
  struct Element_##format : NarrowFloat<uint8_t> {                                     \
    static DEVICE float widen(uint8_t bits) {                                          \
      uint32_t halves;                                                                 \
      asm("cvt.rn.f16x2." #format "x2 %0, %1;" : "=r"(halves) : "h"(uint16_t{bits}));  \
      return Element_f16::widen(static_cast<uint16_t>(halves));                        \
    }                                                                                  \
    static DEVICE uint8_t narrow(float value) {                                        \
      uint16_t pair;                                                                   \
      asm("cvt.rn.satfinite." #format "x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value)); \
      return static_cast<uint8_t>(pair);                                               \
    }                                                                                  \
  }
DEFINE_FP8(e4m3);
DEFINE_FP8(e5m2);
#elif defined(__gfx942__)
using Element_e4m3 = E4m3Fnuz;
using Element_e5m2 = E5m2Fnuz;
#else
using Element_e4m3 = E4m3Ocp;
using Element_e5m2 = E5m2Ocp;
#endif

// What is moved, and not reduced.
struct Moved : Element_i8 {};
template <class Element>
constexpr bool kIsMoved = __is_base_of(Moved, Element);

// That, and what networks are trained and served in.
template <class Element>
constexpr bool kIsUsualElement =
    kIsMoved<Element> || (Element::kIsFloat && (Element::kBytes == 2 || Element::kBytes == 4));

#define VISIT_ELEMENT(visit, name) \
  case ELEMENT_##name:             \
    return visit(Element_##name{});

template <class Visit>
DEVICE void with_element(int element, Visit visit) {
  switch (element) {
    FOR_EACH_ELEMENT(VISIT_ELEMENT, visit)
    default:
      return;
  }
}

// Marks the copies of the code that run only moves and sums of those.
template <class Element>
struct InUsualCall : Element {};
template <class Element>
constexpr bool kIsInUsualCall = false;
template <class Element>
constexpr bool kIsInUsualCall<InUsualCall<Element>> = true;

}  // namespace

#endif
