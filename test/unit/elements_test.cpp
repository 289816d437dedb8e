// The fp8 encodings of gfx942, which no back end that runs here uses.
#include "kernels/elements.h"

#include <gtest/gtest.h>

#include <cmath>

namespace {

template <class Element>
void CheckFnuz(int mantissa_bits, int bias) {
  EXPECT_TRUE(std::isnan(Element::widen(0x80)));
  EXPECT_EQ(Element::narrow(NAN), 0x80);
  EXPECT_EQ(Element::narrow(-0.0F), 0);
  EXPECT_EQ(Element::narrow(INFINITY), 0x7f);
  EXPECT_EQ(Element::narrow(-1e30F), 0xff);
  for (int code = 1; code < 0x80; code++) {
    const int exponent = code >> mantissa_bits;
    const int significand = (code % (1 << mantissa_bits)) + (exponent > 0 ? 1 << mantissa_bits : 0);
    const float value =
        std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - mantissa_bits);
    ASSERT_EQ(Element::widen(code), value);
    ASSERT_EQ(Element::widen(code | 0x80), -value);
    ASSERT_EQ(Element::narrow(-value), code | 0x80);
    const float midpoint = (Element::widen(code - 1) + value) / 2;
    ASSERT_EQ(Element::narrow(midpoint), code & ~1);
    ASSERT_EQ(Element::narrow(std::nextafter(midpoint, value)), code);
    ASSERT_EQ(Element::narrow(std::nextafter(midpoint, 0.0F)), code - 1);
  }
}

TEST(Fnuz, EveryCodeWidensAndRoundsToNearestEven) {
  CheckFnuz<E4m3Fnuz>(3, 8);
  CheckFnuz<E5m2Fnuz>(2, 16);
}

}  // namespace
