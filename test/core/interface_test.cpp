// The parts of the interface that move no data: Param calls, a call's config, refusals, reports.
#include <array>
#include <set>
#include <vector>

#include "rccl/rccl.h"
#include "support/sandbox.h"

namespace {

// In a child, as errors are logged.
#define CHILD_TEST(suite, name) \
  void suite##name();           \
  TEST_F(suite, name) {         \
    RunInChild(suite##name);    \
  }                             \
  void suite##name()

#define EXPECT_ERROR(call, result, reason) \
  EXPECT_EQ(call, result);                 \
  EXPECT_CONTAINS(ncclGetLastError(nullptr), reason)

using Parameters = Sandbox;
using CallConfig = Sandbox;
using Refusals = Sandbox;
using RcclReports = Sandbox;

ncclParamHandle_t Bound(const char *key) {
  ncclParamHandle_t handle = nullptr;
  EXPECT_EQ(ncclParamBind(&handle, key), ncclSuccess) << key;
  return handle;
}

std::string TextOf(const char *key) {
  const char *value = "";
  int length = -1;
  EXPECT_EQ(ncclParamGetParameter(key, &value, &length), ncclSuccess) << key;
  const char *by_handle = "";
  EXPECT_EQ(ncclParamGetStr(Bound(key), &by_handle), ncclSuccess) << key;
  EXPECT_STREQ(by_handle, value);
  return {value, static_cast<size_t>(length)};
}

// "refused" if the type cannot hold it.
template <typename Number>
std::string Read(ncclResult_t (*get)(ncclParamHandle_t, Number *), const char *key) {
  Number number = 7;
  const ncclResult_t result = get(Bound(key), &number);
  if (result == ncclSuccess) return std::to_string(number);
  EXPECT_ERROR(result, ncclInvalidArgument, key);
  EXPECT_EQ(number, Number{7});
  return "refused";
}

std::string InEveryType(const char *key) {
  return Read(ncclParamGetI8, key) + " " + Read(ncclParamGetI16, key) + " " +
         Read(ncclParamGetI32, key) + " " + Read(ncclParamGetI64, key) + " " +
         Read(ncclParamGetU8, key) + " " + Read(ncclParamGetU16, key) + " " +
         Read(ncclParamGetU32, key) + " " + Read(ncclParamGetU64, key);
}

CHILD_TEST(Parameters, GiveWhatAnInitWouldUse) {
  EXPECT_EQ(TextOf("NCCL_MAX_CTAS"), "");
  EXPECT_EQ(TextOf("PARTCCL_INIT_TIMEOUT"), "600");
  WriteFile(kSystemConf, "NCCL_MAX_NCHANNELS=0x10\nNCCL_PROTO=^LL128\nNCCL_DEBUG=warn\n");
  Set("PARTCCL_INIT_TIMEOUT", "soon");
  const std::string longest(CONFIG_PATH_BYTES - 1, 'f');
  Set("NCCL_DEBUG_FILE", longest);
  EXPECT_EQ(TextOf("NCCL_MAX_CTAS"), "16");
  EXPECT_EQ(TextOf("NCCL_MAX_NCHANNELS"), "16");
  EXPECT_EQ(TextOf("NCCL_PROTO"), "LL,Simple");
  EXPECT_EQ(TextOf("NCCL_DEBUG"), "WARN");
  EXPECT_EQ(TextOf("PARTCCL_INIT_TIMEOUT"), "600");
  EXPECT_EQ(TextOf("NCCL_DEBUG_FILE"), longest);
}

CHILD_TEST(Parameters, NumbersComeInEveryTypeThatHoldsThem) {
  EXPECT_EQ(InEveryType("NCCL_LOCAL_REGISTER"), "1 1 1 1 1 1 1 1");
  EXPECT_EQ(InEveryType("NCCL_MAX_CTAS"), "-1 -1 -1 -1 refused refused refused refused");
  Set("NCCL_MAX_CTAS", "255");
  EXPECT_EQ(InEveryType("NCCL_MAX_CTAS"), "refused 255 255 255 255 255 255 255");
  Set("NCCL_GIN_TYPE", "-129");
  EXPECT_EQ(InEveryType("NCCL_GIN_TYPE"), "refused -129 -129 -129 refused refused refused refused");
  Set("PARTCCL_TEST_FIRST_EPOCH", "0xffffffffffffffff");
  EXPECT_EQ(Read(ncclParamGetI64, "PARTCCL_TEST_FIRST_EPOCH"), "refused");
  EXPECT_EQ(Read(ncclParamGetU64, "PARTCCL_TEST_FIRST_EPOCH"), std::to_string(UINT64_MAX));
  EXPECT_EQ(Read(ncclParamGetI64, "NCCL_HOSTID"), "refused");
}

CHILD_TEST(Parameters, BytesComeOnlyIfTheyFit) {
  Set("NCCL_HOSTID", "abc");
  std::array<char, 5> text = {'-', '-', '-', '-', '\0'};
  int length = -1;
  EXPECT_ERROR(ncclParamGet(Bound("NCCL_HOSTID"), text.data(), 3, &length), ncclInvalidArgument,
               "has 4 bytes");
  EXPECT_STREQ(text.data(), "----");
  EXPECT_EQ(ncclParamGet(Bound("NCCL_HOSTID"), text.data(), 4, &length), ncclSuccess);
  EXPECT_STREQ(text.data(), "abc");
  EXPECT_EQ(length, 4);
  int seconds = 0;
  EXPECT_EQ(ncclParamGet(Bound("PARTCCL_INIT_TIMEOUT"), &seconds, sizeof seconds, &length),
            ncclSuccess);
  EXPECT_EQ(seconds, 600);
}

CHILD_TEST(Parameters, BadArgumentsAreRefused) {
  ncclParamHandle_t handle = nullptr;
  int number = 0;
  EXPECT_ERROR(ncclParamBind(&handle, nullptr), ncclInvalidArgument, "key is NULL");
  EXPECT_ERROR(ncclParamGetI32(handle, &number), ncclInvalidArgument, "not a handle");
  EXPECT_ERROR(ncclParamGetI32(Bound("NCCL_DEBUG"), nullptr), ncclInvalidArgument, "out is NULL");
  EXPECT_ERROR(ncclParamGetAllParameterKeys(nullptr, &number), ncclInvalidArgument,
               "table is NULL");
}

TEST_F(Parameters, AnUnknownKeyFailsWithoutAWarning) {
  const Output output = RunInChild([] {
    ncclParamHandle_t handle = nullptr;
    EXPECT_EQ(ncclParamBind(&handle, "NCCL_IB_HCA"), ncclInvalidArgument);
    const char *value = "";
    int length = -1;
    EXPECT_EQ(ncclParamGetParameter("NCCL_IB_HCA", &value, &length), ncclInvalidArgument);
    EXPECT_EQ(value, nullptr);
    EXPECT_EQ(length, 0);
  });
  EXPECT_EQ(output.out + output.err, "");
}

TEST_F(Parameters, AllAreListedAndDumped) {
  Set("NCCL_MAX_CTAS", "12");
  const std::string dump = RunInChild(ncclParamDumpAll).err;
  EXPECT_CONTAINS(dump, " NCCL_MAX_CTAS=12\n");
  const char **keys = nullptr;
  int count = 0;
  ASSERT_EQ(ncclParamGetAllParameterKeys(&keys, &count), ncclSuccess);
  const std::set<std::string> names(keys, keys + count);
  EXPECT_EQ(names.size(), setting_count);
  for (const std::string &name : names) EXPECT_CONTAINS(dump, name + "=" + TextOf(name.c_str()));
}

TEST_F(Parameters, ResettingMakesTheLogFollowTheEnvironment) {
  const Output output = RunInChild([] {
    INFO(SUBSYS_INIT, "first");
    Set("NCCL_DEBUG", "INFO");
    INFO(SUBSYS_INIT, "second");
    ncclResetDebugInit();
    INFO(SUBSYS_INIT, "third");
  });
  EXPECT_LACKS(output.out, "first");
  EXPECT_LACKS(output.out, "second");
  EXPECT_CONTAINS(output.out, "third");
}

call_config Accepted(const ncclCollConfig_t *given) {
  call_config config = {9, 9, true, true, &config};
  EXPECT_EQ(call_config_read(given, &config), ncclSuccess) << ncclGetLastError(nullptr);
  return config;
}

void ExpectRefused(const ncclCollConfig_t &given, const char *reason) {
  call_config config;
  EXPECT_ERROR(call_config_read(&given, &config), ncclInvalidArgument, reason);
}

constexpr ncclCollConfig_t kUnset = NCCL_COLLCONFIG_INITIALIZER;

CHILD_TEST(CallConfig, NullOrUnsetAsksForNothing) {
  for (const call_config &config : {Accepted(nullptr), Accepted(&kUnset)}) {
    EXPECT_EQ(config.min_blocks, 0);
    EXPECT_EQ(config.max_blocks, 0);
    EXPECT_FALSE(config.sets_policy || config.wants_engines || config.launch_event);
  }
}

CHILD_TEST(CallConfig, TheUpperBoundWinsAndNonsenseIsPassedOver) {
  const std::vector<std::array<int, 4>> cases = {
      {2, 8, 2, 8}, {8, 2, 2, 2}, {8, 0, 8, 0}, {-3, 4, 0, 4}};
  for (const auto &[fewest, most, min_blocks, max_blocks] : cases) {
    ncclCollConfig_t given = kUnset;
    given.minCTAs = fewest;
    given.maxCTAs = most;
    EXPECT_EQ(Accepted(&given).min_blocks, min_blocks);
    EXPECT_EQ(Accepted(&given).max_blocks, max_blocks);
  }
}

CHILD_TEST(CallConfig, OlderAndNewerStructsAreReadAsFarAsBothKnow) {
  ncclCollConfig_t given = kUnset;
  given.launchCompletionEvent = reinterpret_cast<partcclEvent_t>(&given);
  given.size += 16;
  EXPECT_EQ(Accepted(&given).launch_event, &given);
  given.size = 64;
  EXPECT_EQ(Accepted(&given).launch_event, nullptr);
  given.size = 56;
  ExpectRefused(given, "NCCL_COLLCONFIG_INITIALIZER");
  given = kUnset;
  given.magic = 0;
  ExpectRefused(given, "NCCL_COLLCONFIG_INITIALIZER");
}

CHILD_TEST(CallConfig, PolicyIsChecked) {
  ncclCollConfig_t given = kUnset;
  for (given.CTAPolicy = 0; given.CTAPolicy < 4; given.CTAPolicy++) {
    EXPECT_TRUE(Accepted(&given).sets_policy);
    EXPECT_EQ(Accepted(&given).wants_engines, given.CTAPolicy >= 2);
  }
  ExpectRefused(given, "CTAPolicy is 4");
  given.CTAPolicy = -1;
  ExpectRefused(given, "CTAPolicy is -1");
}

CHILD_TEST(CallConfig, ASelectionThatNeedsNcclsAlgorithmsFailsIfForced) {
  ncclCollConfig_t given = kUnset;
  for (const char *met : {"", " ", "^NVLS", "^ring_ll + ^ Tree", "PAT,^SYMK_LL"}) {
    given.algSelection = met;
    Accepted(&given);
  }
  for (const char *unmet : {"RING", "Tree,PAT", "^NVLS+RING", "^", "^direct", ",", "+"}) {
    given.algSelection = unmet;
    given.forceAlgSelection = 1;
    ExpectRefused(given, (std::string("algSelection \"") + unmet + "\"").c_str());
    given.forceAlgSelection = 0;
    Accepted(&given);
  }
  given.forceAlgSelection = 2;
  ExpectRefused(given, "forceAlgSelection is 2");
}

// With every argument zero.
template <typename... Arguments>
void ExpectUnsupported(ncclResult_t (*function)(Arguments...), const char *name, const char *what) {
  EXPECT_ERROR(function(Arguments{}...), ncclInvalidUsage, name + std::string(": ") + what);
  EXPECT_CONTAINS(ncclGetLastError(nullptr), "not supported");
}

#define EXPECT_UNSUPPORTED(function, what) ExpectUnsupported(function, #function, what)

CHILD_TEST(Refusals, NameTheFunctionAndWhatIsLacking) {
  EXPECT_UNSUPPORTED(ncclDevCommCreate, "NCCL's device API");
  EXPECT_UNSUPPORTED(ncclDevCommDestroy, "NCCL's device API");
  EXPECT_UNSUPPORTED(ncclLsaBarrierCreateRequirement, "NCCL's device API");
  EXPECT_UNSUPPORTED(ncclGinBarrierCreateRequirement, "NCCL's device API");
  EXPECT_UNSUPPORTED(ncclLLA2ACreateRequirement, "NCCL's device API");
  EXPECT_UNSUPPORTED(ncclGinOutboxCreateRequirement, "NCCL's device API");
  EXPECT_UNSUPPORTED(ncclGinInboxA2ACreateRequirement, "NCCL's device API");
  EXPECT_UNSUPPORTED(ncclGetLsaMultimemDevicePointer, "multimem");
  EXPECT_UNSUPPORTED(ncclGetMultimemDevicePointer, "multimem");
  EXPECT_UNSUPPORTED(ncclGetMultimemDeviceLeInfo, "CFT");
  EXPECT_UNSUPPORTED(ncclGetCftDeviceLeInfo, "CFT");
  EXPECT_UNSUPPORTED(ncclGetPeerDeviceLeInfo, "CFT");
  EXPECT_UNSUPPORTED(mscclLoadAlgo, "MSCCL");
  // Not through a pointer, as the library is built with another name for the stream's type.
  EXPECT_ERROR(mscclRunAlgo(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, 0, ncclInt8, 0, 0,
                            ncclSum, 0, nullptr, nullptr),
               ncclInvalidUsage, "mscclRunAlgo: MSCCL");
  EXPECT_UNSUPPORTED(mscclUnloadAlgo, "MSCCL");
  void *pointer = &pointer;
  EXPECT_EQ(ncclGetLsaMultimemDevicePointer(nullptr, 0, &pointer), ncclInvalidUsage);
  EXPECT_EQ(pointer, nullptr);
}

TEST_F(Refusals, OnlyPlainTextIsOfferedAndTheKeyStaysOutOfTheLog) {
  const Output output = RunInChild([] {
    ncclEncryptionConfig_t config = NCCL_ENCRYPTION_CONFIG_INITIALIZER;
    EXPECT_EQ(ncclSetEncryption(nullptr), ncclSuccess);
    EXPECT_EQ(ncclSetEncryption(&config), ncclSuccess);
    config.mode = NCCL_ENCRYPTION_MODE_PSK;
    config.psk = "hunter2";
    EXPECT_ERROR(ncclSetEncryption(&config), ncclInvalidUsage, "encryption is not supported");
    config.mode = 2;
    EXPECT_ERROR(ncclSetEncryption(&config), ncclInvalidArgument, "2 is not a mode");
    config.magic = 0;
    EXPECT_ERROR(ncclSetEncryption(&config), ncclInvalidArgument, "INITIALIZER");
  });
  EXPECT_LACKS(output.err, "hunter2");
}

void WithOneOfFourRanks(const std::function<void(ncclComm_t)> &body) {
  Set("PARTCCL_BACKEND", "cpu");
  Set("NCCL_SOCKET_IFNAME", "lo");
  std::array<ncclComm_t, 4> comms = {};
  ASSERT_EQ(ncclCommInitAll(comms.data(), comms.size(), nullptr), ncclSuccess);
  body(comms[1]);
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
}

// As rccl-tests prints it.
std::string ReportOn(ncclComm_t comm, int collective, uint64_t count) {
  std::array<int, 3> plain = {};
  std::array<int, 3> in_windows = {};
  auto &[algorithm, protocol, blocks] = plain;
  EXPECT_EQ(
      rcclGetAlgoInfo(comm, collective, count, ncclFloat, 0, 0, 1, &algorithm, &protocol, &blocks),
      ncclSuccess);
  EXPECT_EQ(rcclSymKGetInfo(comm, collective, count, ncclFloat, ncclSum, in_windows.data(),
                            &in_windows[1], &in_windows[2]),
            ncclSuccess);
  EXPECT_EQ(plain, in_windows) << "one process reaches all its buffers";
  const char *algorithm_name = "";
  const char *protocol_name = "";
  EXPECT_EQ(rcclGetAlgoName(algorithm, &algorithm_name), ncclSuccess);
  EXPECT_EQ(rcclGetProtocolName(protocol, &protocol_name), ncclSuccess);
  return std::string(algorithm_name) + " " + protocol_name + " " + std::to_string(blocks);
}

CHILD_TEST(RcclReports, FollowTheSizeAndTheSettings) {
  WithOneOfFourRanks([](ncclComm_t comm) {
    for (int collective = RCCL_BROADCAST; collective <= RCCL_ALL_REDUCE; collective++) {
      EXPECT_EQ(ReportOn(comm, collective, 0), "oneshot LL 1") << collective;
      EXPECT_EQ(ReportOn(comm, collective, 1 << 24), "direct SIMPLE 1") << collective;
    }
  });
  Set("PARTCCL_ALGO", "twoshot");
  WithOneOfFourRanks([](ncclComm_t comm) {
    EXPECT_EQ(ReportOn(comm, RCCL_ALL_REDUCE, 1 << 24), "twoshot LL128 1");
  });
  Set("PARTCCL_ALGO", "engines");
  WithOneOfFourRanks([](ncclComm_t comm) {
    EXPECT_EQ(ReportOn(comm, RCCL_ALL_GATHER, 1 << 20), "engines SIMPLE 0");
  });
}

CHILD_TEST(RcclReports, RefuseBadArguments) {
  WithOneOfFourRanks([](ncclComm_t comm) {
    int out = 0;
    const auto ask = [&](int collective, uint64_t count, int *last) {
      return rcclGetAlgoInfo(comm, collective, count, ncclFloat, 0, 0, 1, &out, &out, last);
    };
    EXPECT_ERROR(ask(9, 1, &out), ncclInvalidArgument, "collective 9");
    EXPECT_ERROR(ask(RCCL_ALL_REDUCE, UINT64_MAX, &out), ncclInvalidArgument, "more than a call");
    EXPECT_ERROR(ask(RCCL_ALL_REDUCE, 1, nullptr), ncclInvalidArgument, "NULL");
  });
  const char *name = nullptr;
  EXPECT_ERROR(rcclGetAlgoName(-1, &name), ncclInvalidArgument, "-1 is not");
  EXPECT_ERROR(rcclGetProtocolName(3, &name), ncclInvalidArgument, "3 is not");
}

TEST_F(RcclReports, TheDumpGoesToTheLog) {
  const Output output = RunInChild([] {
    std::unordered_map<std::string, std::string> map;
    WithOneOfFourRanks([&](ncclComm_t comm) { EXPECT_EQ(ncclCommDump(comm, map), ncclSuccess); });
    EXPECT_ERROR(ncclCommDump(nullptr, map), ncclInvalidArgument, "NULL");
  });
  EXPECT_CONTAINS(output.err, "is rank 1 of 4 on device 0: no error");
}

}  // namespace
