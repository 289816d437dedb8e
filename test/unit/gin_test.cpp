// The GIN gate, for every combination of what it looks at.
#include <gtest/gtest.h>

#include <string>
#include <vector>

extern "C" {
#include "comm/gin.h"
}

namespace {

struct Place {
  partition_mode mode;
  uint64_t green_context;
  bool is_partition;
};

constexpr Place kPlaces[] = {{MODE_WHOLE, 0, false}, {MODE_SPX, 0, false}, {MODE_DPX, 0, true},
                             {MODE_QPX, 0, true},    {MODE_CPX, 0, true},  {MODE_MIG, 0, true},
                             {MODE_WHOLE, 7, true}};

// Only the last of three ranks is at `place`.
gin_verdict Decide(const Place &place, int hosts, int on_partitions, int type) {
  std::vector<rank_record> records(3);
  for (rank_record &record : records) {
    record.gin_type = type;
    record.gin_on_partitions = on_partitions;
  }
  records[1].partition.host = hosts - 1;
  records[2].partition.mode = place.mode;
  records[2].partition.green_context = place.green_context;
  gin_verdict verdict{};
  EXPECT_EQ(gin_decide(records.data(), 3, &verdict), ncclSuccess);
  return verdict;
}

TEST(GinGate, PartitionsKeepItOnOneNodeUnlessToldOtherwise) {
  for (const Place &place : kPlaces) {
    for (const int type : {GIN_AUTOMATIC, GIN_PROXY, GIN_SDMA}) {
      for (const int hosts : {1, 2}) {
        SCOPED_TRACE(testing::Message()
                     << "mode " << place.mode << ", type " << type << ", hosts " << hosts);
        EXPECT_EQ(Decide(place, hosts, CONFIG_UNSET, type).open, !place.is_partition || hosts == 1);
        EXPECT_EQ(Decide(place, hosts, 0, type).open, !place.is_partition);
        EXPECT_TRUE(Decide(place, hosts, 1, type).open);
      }
    }
  }
}

TEST(GinGate, TypeZeroClosesItEverywhere) {
  for (const Place &place : kPlaces) EXPECT_FALSE(Decide(place, 1, 1, GIN_NONE).open);
}

TEST(GinGate, TheReasonNamesTheOverride) {
  const std::string reason = Decide({MODE_CPX, 0, true}, 2, CONFIG_UNSET, GIN_AUTOMATIC).reason;
  EXPECT_NE(reason.find("NCCL_GIN_MLOPART=1"), std::string::npos) << reason;
}

TEST(GinGate, RefusesOtherTypes) {
  setenv("NCCL_DEBUG", "NONE", 1);
  for (const int type : {-2, 1, 3, 4, 5, 6, 8}) {
    rank_record record{};
    record.gin_type = type;
    gin_verdict verdict{};
    EXPECT_EQ(gin_decide(&record, 1, &verdict), ncclInvalidUsage) << type;
  }
}

}  // namespace
