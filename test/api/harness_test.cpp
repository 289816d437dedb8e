// The oracle and the harness themselves: a suite that cannot fail shows nothing.
#include <unistd.h>

#include <cmath>

#include "support/job_test.h"
#include "support/launcher.h"

namespace {

struct KnownAnswer {
  ncclDataType_t type;
  Op op;
  std::vector<uint64_t> inputs;
  uint64_t result;
};

TEST(Oracle, GivesKnownAnswers) {
  const std::vector<KnownAnswer> answers = {
      {ncclFloat32, Op::kSum, {0x4b800000, 0x3f800000, 0x3f800000}, 0x4b800000},  // rank order
      {ncclFloat32, Op::kSum, {0x3f800000, 0x3f800000, 0x4b800000}, 0x4b800001},
      {ncclFloat32, Op::kSum, {0x80000000, 0x80000000}, 0x80000000},
      {ncclFloat32, Op::kSum, {0xff800000, 0x7f800000}, 0x7fffffff},
      {ncclFloat32, Op::kSum, {0xffc00001}, 0xffc00001},
      {ncclFloat32, Op::kMax, {0x80000000, 0xffc00000, 0}, 0},
      {ncclFloat32, Op::kMin, {0x7fc00000, 0, 0x80000000}, 0x80000000},
      {ncclFloat32, Op::kAvg, {0x7f7fffff, 0x7f7fffff}, 0x7f7fffff},  // scaled first
      {ncclFloat64, Op::kSum, {1, 2}, 3},
      {ncclBfloat16, Op::kSum, {0x4380, 0x3f80, 0x3f80}, 0x4381},  // 256 + 1 + 1, rounded once
      {ncclBfloat16, Op::kSum, {0x4380, 0x3f80}, 0x4380},          // ties go to even
      {ncclBfloat16, Op::kSum, {0x4381, 0x3f80}, 0x4382},
      {ncclFloat16, Op::kSum, {0x7bff, 0x4c00}, 0x7c00},
      {ncclFloat8e4m3, Op::kSum, {0xfe, 0xfe}, 0xfe},
      {ncclFloat8e4m3, Op::kProd, {0x78, 0x01}, 0x30},  // 256 x 2^-9
      {ncclFloat8e5m2, Op::kMax, {0x7c, 0x3c}, 0x7b},
      {ncclInt8, Op::kAvg, {0x7f, 0x02}, 0xc1},  // wraps to -127; halved toward zero
      {ncclUint8, Op::kAvg, {0x7f, 0x02}, 0x40},
      {ncclInt32, Op::kMin, {1, 0xffffffff}, 0xffffffff},
      {ncclUint32, Op::kMin, {1, 0xffffffff}, 1},
  };
  for (const KnownAnswer &answer : answers) {
    const Format &format = Format::Of(answer.type);
    EXPECT_EQ(Reduce(format, answer.op, answer.inputs, {}), answer.result)
        << format.name << " of 0x" << std::hex << answer.inputs[0];
  }
}

TEST(Oracle, RoundsEveryFiniteNarrowFloatToItself) {
  for (const ncclDataType_t type : {ncclFloat16, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2}) {
    const Format &format = Format::Of(type);
    for (uint64_t bits = 0; bits <= format.largest_finite(); bits++) {
      ASSERT_EQ(format.Round(-format.Widen(bits)), bits | format.top_bit()) << format.name;
    }
    EXPECT_TRUE(std::isnan(format.Widen(format.all_bits())));
  }
}

// What rank 1 of 3 gets when each rank's input is its letter and an index, and the root is 1.
std::string OutputOf(Operation operation) {
  const Portion portion = PortionOf(CallOf(operation, 2, 1), 1, 3);
  std::string output(2 * portion.output_count, '.');
  for (const Delivery &delivery : portion.deliveries) {
    for (size_t i = 0; i < delivery.count; i++) {
      const char letter = std::string("+abc").at(delivery.source + 1);
      output.replace(2 * (delivery.to + i), 2, letter + std::to_string(delivery.from + i));
    }
  }
  return output;
}

TEST(Oracle, LaysOutEachCollectiveAsNcclDoes) {
  EXPECT_EQ(OutputOf(Operation::kReduce), "+0+1");
  EXPECT_EQ(OutputOf(Operation::kReduceScatter), "+2+3");
  EXPECT_EQ(OutputOf(Operation::kBroadcast), "b0b1");
  EXPECT_EQ(OutputOf(Operation::kAllGather), "a0a1b0b1c0c1");
  EXPECT_EQ(OutputOf(Operation::kGather), "a0a1b0b1c0c1");
  EXPECT_EQ(OutputOf(Operation::kScatter), "b2b3");
  EXPECT_EQ(OutputOf(Operation::kAlltoAll), "a2a3b2b3c2c3");
}

class Harness : public testing::Test {
 protected:
  void SetUp() override {
    if (ThisMachine().gpu) GTEST_SKIP() << "is for the CPU back end";
  }

  static void ExpectReport(const std::string &report, const std::vector<std::string> &phrases) {
    for (const std::string &phrase : phrases) {
      EXPECT_NE(report.find(phrase), std::string::npos) << phrase << " is not in:\n" << report;
    }
  }
};

TEST_F(Harness, ReportsAHangAndGoesOn) {
  const Body hang = [](Driver &driver) {
    driver.Note("asleep");
    if (driver.drives(1)) pause();
  };
  ExpectReport(RunJob({Processes(2), hang}, 2), {"hang", "ranks 1-1: asleep"});
  EXPECT_EQ(RunJob({Processes(2), [](Driver &) {}}), "");
}

TEST_F(Harness, ReportsAWarning) {
  const Body warn = [](Driver &) { (void)ncclGroupEnd(); };
  ExpectReport(RunJob({Threads(1), warn}), {"unexpected warning"});
}

TEST_F(Harness, ReportsAMissingResultAndAWriteToAGuard) {
  const Body overrun = [](Driver &driver) {
    Batch batch(driver, Sums({10, 10}));
    static_cast<float *>(batch.OperandsOf(driver.ranks()[0], 1).receive)[10] = 0;
    batch.Check();
  };
  ExpectReport(RunJob({Threads(1), overrun}),
               {"10 wrong in the output, indices 0 to 9", "GUARD, indices 10 to 10"});
}

}  // namespace
