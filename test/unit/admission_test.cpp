// Which sets of ranks are admitted, and what shape they get.
#include <gtest/gtest.h>

#include <cstdio>
#include <memory>
#include <random>
#include <string>
#include <vector>

extern "C" {
#include "comm/admission.h"
// From core/error.h, whose FAIL is not GoogleTest's.
const char *error_text_of_thread();
}

namespace {

using Records = std::vector<rank_record>;

// Each rank is a process of its own.
rank_record OnGpu(int package, int bus, int function) {
  static uint64_t processes;
  rank_record record{};
  record.backend = BACKEND_HIP;
  record.scheduler = 1;
  record.partition.process = ++processes;
  record.partition.uuid[0] = package;
  snprintf(record.partition.bus_id, BUS_ID_BYTES, "0000:%02x:00.%d", bus, function);
  return record;
}

class Admission : public testing::Test {
 protected:
  void SetUp() override { setenv("NCCL_DEBUG", "NONE", 1); }

  ncclResult_t Decide(const Records &records) {
    return admission_decide(records.data(), static_cast<int>(records.size()), &decided);
  }

  void ExpectRefused(const Records &records, const std::vector<std::string> &words) {
    ASSERT_EQ(Decide(records), ncclInvalidUsage);
    const std::string message = error_text_of_thread();
    for (const std::string &word : words)
      EXPECT_NE(message.find(word), std::string::npos) << message;
  }

  shape decided{};
};

TEST_F(Admission, OneUuidWithDifferentPciFunctions) {
  EXPECT_EQ(Decide({OnGpu(1, 5, 0), OnGpu(1, 5, 1)}), ncclSuccess);
  EXPECT_TRUE(decided.one_package);
  EXPECT_FALSE(decided.one_memory);
}

TEST_F(Admission, OnePciAddressWithDifferentUuids) {
  EXPECT_EQ(Decide({OnGpu(1, 5, 0), OnGpu(2, 5, 0)}), ncclSuccess);
  EXPECT_FALSE(decided.one_package);
}

TEST_F(Admission, SixtyThreeOfSixtyFourPartitions) {
  Records records;
  for (int i = 0; i < 63; i++) records.push_back(OnGpu(i / 8, 5 + (32 * (i / 8)), i % 8));
  EXPECT_EQ(Decide(records), ncclSuccess);
  EXPECT_FALSE(decided.takes_turns);
  records.push_back(OnGpu(3, 0x65, 2));
  ExpectRefused(records, {"rank 26", "rank 63", "0000:65:00.2", "NCCL_MULTI_RANK_GPU_ENABLE=1"});
}

TEST_F(Admission, SharingNeedsTheConsentOfBoth) {
  Records records = {OnGpu(1, 5, 0), OnGpu(1, 5, 0)};
  records[0].admits_sharing = 1;
  ExpectRefused(records, {"rank 0", "rank 1"});
  records[1].admits_sharing = 1;
  EXPECT_EQ(Decide(records), ncclSuccess);
  EXPECT_TRUE(decided.one_memory);
  EXPECT_FALSE(decided.one_address_space);
}

TEST_F(Admission, GreenContextsTellRanksApartWithinAProcess) {
  Records records = {OnGpu(1, 5, 0), OnGpu(1, 5, 0)};
  records[0].partition.green_context = 7;
  records[1].partition.green_context = 8;
  ExpectRefused(records, {"Duplicate"});
  records[1].partition.process = records[0].partition.process;
  EXPECT_EQ(Decide(records), ncclSuccess);
  EXPECT_TRUE(decided.one_address_space);
  records[1].context = 1;
  ExpectRefused(records, {"two contexts"});
}

TEST_F(Admission, CpuRanksNeverCollide) {
  Records records = {OnGpu(0, 0, 0), OnGpu(0, 0, 0)};
  records[0].backend = BACKEND_CPU;
  ExpectRefused(records, {"cpu", "hip"});
  records[1].backend = BACKEND_CPU;
  EXPECT_EQ(Decide(records), ncclSuccess);
}

TEST_F(Admission, ProcessesWithoutACommonSchedulerTakeTurns) {
  for (const auto &[first, second] : {std::pair(0, 0), {0, 1}, {1, 2}, {2, 2}}) {
    Records records = {OnGpu(1, 5, 0), OnGpu(1, 5, 0)};
    records[0].admits_sharing = records[1].admits_sharing = 1;
    records[0].scheduler = first;
    records[1].scheduler = second;
    ASSERT_EQ(Decide(records), ncclSuccess);
    EXPECT_EQ(decided.takes_turns, first != 2);
    EXPECT_EQ(admission_foreign_sharers(records.data(), 2, 0), first == 2);
  }
}

TEST_F(Admission, BuildsAndHostsMustAgree) {
  Records records = {OnGpu(1, 5, 0), OnGpu(1, 5, 1), OnGpu(1, 5, 2)};
  records[1].partition.host = 1;
  ExpectRefused(records, {"rank 1", "hosts"});
  // Another build may read the rest of a record otherwise.
  records[2].build = 1;
  ExpectRefused(records, {"rank 2", "builds"});
}

TEST_F(Admission, AllProcessesSeeOneSite) {
  for (unsigned seed = 0; seed < 200; seed++) {
    std::mt19937 random(seed);
    Records records(1 + (random() % 20));
    const int count = static_cast<int>(records.size());
    for (rank_record &record : records) {
      record = OnGpu(1, 5, static_cast<int>(random() % 3));
      record.courier.name = record.partition.process = random() % 5;
    }
    const scratch heap{};
    const auto seen = std::make_unique<site>();
    const int own = static_cast<int>(random() % count);
    admission_describe_site(records.data(), count, own, &heap, seen.get());
    EXPECT_EQ(seen->couriers[seen->process].name, records[own].courier.name);
    EXPECT_EQ(seen->ranks[0].process, 0);
    for (int i = 0; i < count * count; i++) {
      const site_rank &a = seen->ranks[i / count];
      const site_rank &b = seen->ranks[i % count];
      const partition &of_a = records[i / count].partition;
      const partition &of_b = records[i % count].partition;
      ASSERT_LT(a.process, seen->process_count) << seed;
      ASSERT_EQ(a.process == b.process, of_a.process == of_b.process) << seed;
      ASSERT_EQ(a.first_on_device == b.first_on_device, partitions_share_device(&of_a, &of_b))
          << seed;
    }
  }
}

}  // namespace
