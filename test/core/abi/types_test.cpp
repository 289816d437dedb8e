// The numbers that programs built against NCCL 2.32.3 have compiled in.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "nccl.h"

namespace {

void ExpectNumberedFromZero(const std::vector<int> &values) {
  for (size_t i = 0; i < values.size(); i++) EXPECT_EQ(values[i], static_cast<int>(i));
}

TEST(Types, EnumsHaveNcclsValues) {
  ExpectNumberedFromZero({ncclSuccess, ncclUnhandledCudaError, ncclSystemError, ncclInternalError,
                          ncclInvalidArgument, ncclInvalidUsage, ncclRemoteError, ncclInProgress,
                          ncclTimeout, ncclNumResults});
  ExpectNumberedFromZero({ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64,
                          ncclFloat16, ncclFloat32, ncclFloat64, ncclBfloat16, ncclFloat8e4m3,
                          ncclFloat8e5m2, ncclNumTypes});
  ExpectNumberedFromZero({ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps});
  ExpectNumberedFromZero({ncclScalarDevice, ncclScalarHostImmediate});
  ExpectNumberedFromZero(
      {ncclStatGpuMemSuspend, ncclStatGpuMemSuspended, ncclStatGpuMemPersist, ncclStatGpuMemTotal});
  ExpectNumberedFromZero({NCCL_ENCRYPTION_MODE_NONE, NCCL_ENCRYPTION_MODE_PSK});
  ExpectNumberedFromZero({NCCL_SHRINK_DEFAULT, NCCL_SHRINK_ABORT});
  ExpectNumberedFromZero({NCCL_REVOKE_DEFAULT, NCCL_SUSPEND_MEM});
  EXPECT_EQ(NCCL_SPLIT_NOCOLOR, -1);
  EXPECT_EQ(std::vector<int>({ncclChar, ncclInt, ncclHalf, ncclFloat, ncclDouble}),
            std::vector<int>({0, 2, 6, 7, 8}));
}

TEST(Types, HaveNcclsSizes) {
  EXPECT_EQ(sizeof(ncclUniqueId), 128U);
  EXPECT_EQ(alignof(ncclUniqueId), 1U);
  EXPECT_EQ(sizeof(ncclConfig_t), 120U);
  EXPECT_EQ(sizeof(ncclResult_t), 4U);
  EXPECT_EQ(sizeof(ncclDataType_t), 4U);
  EXPECT_EQ(sizeof(ncclRedOp_t), 4U);
}

TEST(Types, VersionCodesFollowNcclsRule) {
  EXPECT_EQ(NCCL_VERSION_CODE, NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
  EXPECT_EQ(NCCL_VERSION(2, 32, 3), 23203);
  EXPECT_EQ(NCCL_VERSION(2, 8, 4), 2804);
}

#define EXPECT_FIELD_AT(offset, field) EXPECT_EQ(offsetof(Struct, field), size_t{offset})

TEST(Types, ConfigHasNcclsLayout) {
  using Struct = ncclConfig_t;
  EXPECT_FIELD_AT(0, size);
  EXPECT_FIELD_AT(8, magic);
  EXPECT_FIELD_AT(12, version);
  EXPECT_FIELD_AT(16, blocking);
  EXPECT_FIELD_AT(20, cgaClusterSize);
  EXPECT_FIELD_AT(24, minCTAs);
  EXPECT_FIELD_AT(28, maxCTAs);
  EXPECT_FIELD_AT(32, netName);
  EXPECT_FIELD_AT(40, splitShare);
  EXPECT_FIELD_AT(44, trafficClass);
  EXPECT_FIELD_AT(48, commName);
  EXPECT_FIELD_AT(56, collnetEnable);
  EXPECT_FIELD_AT(60, CTAPolicy);
  EXPECT_FIELD_AT(64, shrinkShare);
  EXPECT_FIELD_AT(68, nvlsCTAs);
  EXPECT_FIELD_AT(72, nChannelsPerNetPeer);
  EXPECT_FIELD_AT(76, nvlinkCentricSched);
  EXPECT_FIELD_AT(80, graphUsageMode);
  EXPECT_FIELD_AT(84, numRmaCtx);
  EXPECT_FIELD_AT(88, maxP2pPeers);
  EXPECT_FIELD_AT(92, graphStreamOrdering);
  EXPECT_FIELD_AT(96, launchOrderImplicit);
  EXPECT_FIELD_AT(100, numRmaSig);
  EXPECT_FIELD_AT(104, rmaEagerInit);
  EXPECT_FIELD_AT(108, hostCftMode);
  EXPECT_FIELD_AT(112, nvlsHostMode);
}

TEST(Types, CallConfigHasNcclsLayout) {
  using Struct = ncclCollConfig_t;
  EXPECT_EQ(sizeof(Struct), 72U);
  EXPECT_FIELD_AT(0, size);
  EXPECT_FIELD_AT(8, magic);
  EXPECT_FIELD_AT(12, version);
  EXPECT_FIELD_AT(16, ext);
  EXPECT_FIELD_AT(24, minCTAs);
  EXPECT_FIELD_AT(28, maxCTAs);
  EXPECT_FIELD_AT(32, nvlsCTAs);
  EXPECT_FIELD_AT(36, cgaClusterSize);
  EXPECT_FIELD_AT(40, algSelection);
  EXPECT_FIELD_AT(48, forceAlgSelection);
  EXPECT_FIELD_AT(52, CTAPolicy);
  EXPECT_FIELD_AT(56, userProfilerTag);
  EXPECT_FIELD_AT(64, launchCompletionEvent);
}

TEST(Types, ExtensionHasNcclsLayout) {
  using Struct = ncclConfigExt_t;
  EXPECT_EQ(sizeof(Struct), 24U);
  EXPECT_FIELD_AT(0, next);
  EXPECT_FIELD_AT(8, key.vendorId);
  EXPECT_FIELD_AT(12, key.optionId);
  EXPECT_FIELD_AT(16, val);
}

TEST(Types, SimInfoHasNcclsLayout) {
  using Struct = ncclSimInfo_t;
  EXPECT_EQ(sizeof(Struct), 24U);
  EXPECT_FIELD_AT(0, size);
  EXPECT_FIELD_AT(8, magic);
  EXPECT_FIELD_AT(12, version);
  EXPECT_FIELD_AT(16, estimatedTime);
}

TEST(Types, EncryptionConfigHasNcclsLayout) {
  using Struct = ncclEncryptionConfig_t;
  EXPECT_EQ(sizeof(Struct), 32U);
  EXPECT_FIELD_AT(0, size);
  EXPECT_FIELD_AT(8, magic);
  EXPECT_FIELD_AT(12, version);
  EXPECT_FIELD_AT(16, mode);
  EXPECT_FIELD_AT(24, psk);
}

TEST(Types, TeamHasNcclsLayout) {
  using Struct = ncclTeam_t;
  EXPECT_EQ(sizeof(Struct), 12U);
  EXPECT_FIELD_AT(0, nRanks);
  EXPECT_FIELD_AT(4, rank);
  EXPECT_FIELD_AT(8, stride);
}

TEST(Types, PropertiesHaveNcclsLayout) {
  using Struct = ncclCommProperties_t;
  EXPECT_EQ(sizeof(Struct), 152U);
  EXPECT_FIELD_AT(0, size);
  EXPECT_FIELD_AT(8, magic);
  EXPECT_FIELD_AT(12, version);
  EXPECT_FIELD_AT(16, rank);
  EXPECT_FIELD_AT(20, nRanks);
  EXPECT_FIELD_AT(24, cudaDev);
  EXPECT_FIELD_AT(28, nvmlDev);
  EXPECT_FIELD_AT(32, deviceApiSupport);
  EXPECT_FIELD_AT(33, multimemSupport);
  EXPECT_FIELD_AT(36, ginType);
  EXPECT_FIELD_AT(40, nLsaTeams);
  EXPECT_FIELD_AT(44, hostRmaSupport);
  EXPECT_FIELD_AT(48, railedGinType);
  EXPECT_FIELD_AT(56, commHash);
  EXPECT_FIELD_AT(64, ginMinStride);
  EXPECT_FIELD_AT(68, ginConnectionType);
  EXPECT_FIELD_AT(72, ginSupport);
  EXPECT_FIELD_AT(136, devCommRuntimeVersionSize);
  EXPECT_FIELD_AT(144, cftSupport);
  EXPECT_FIELD_AT(145, cftMulticastSupport);
  EXPECT_FIELD_AT(146, cftCountedSupport);
}

TEST(Types, OtherInitializersHaveNcclsValues) {
  const ncclCollConfig_t call = NCCL_COLLCONFIG_INITIALIZER;
  EXPECT_EQ(std::vector<int>(
                {call.minCTAs, call.maxCTAs, call.nvlsCTAs, call.cgaClusterSize, call.CTAPolicy}),
            std::vector<int>(5, INT_MIN));
  EXPECT_EQ(call.forceAlgSelection, 1);
  const ncclSimInfo_t simulation = NCCL_SIM_INFO_INITIALIZER;
  EXPECT_EQ(simulation.magic, 0x74685283U);
  EXPECT_EQ(simulation.estimatedTime, -1.0F);
}

TEST(Types, WindowsAndWaitsMatchNccls) {
  const ncclWaitSignalDesc_t wait = {0, 1, 2, 3};
  ExpectNumberedFromZero({wait.opCnt, wait.peer, wait.sigIdx, wait.ctx});
  EXPECT_EQ(sizeof wait, 16U);
  ExpectNumberedFromZero({NCCL_WIN_DEFAULT, NCCL_WIN_COLL_SYMMETRIC, NCCL_WIN_STRICT_ORDERING});
}

TEST(Types, ConfigInitializerLeavesEveryFieldUnset) {
  const ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  EXPECT_EQ(config.size, sizeof config);
  EXPECT_EQ(config.magic, 0xcafebeef);
  EXPECT_EQ(config.version, unsigned{NCCL_VERSION_CODE});
  EXPECT_EQ(config.netName, nullptr);
  EXPECT_EQ(config.commName, nullptr);
  constexpr int kIntegerFields = 21;
  std::array<int, sizeof config / sizeof(int)> words = {};
  std::memcpy(words.data(), &config, offsetof(ncclConfig_t, nvlsHostMode) + sizeof(int));
  EXPECT_EQ(std::count(words.begin(), words.end(), INT_MIN), kIntegerFields);
}

}  // namespace
