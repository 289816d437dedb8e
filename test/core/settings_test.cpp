// The values of settings, as given in the environment.
#include <random>
#include <utility>
#include <vector>

#include "support/sandbox.h"

namespace {

using Settings = Sandbox;

std::string FieldOf(const setting &entry, const config &values) {
  return {reinterpret_cast<const char *>(&values) + entry.field_offset, entry.field_bytes};
}

TEST_F(Settings, HaveDefaults) {
  const config loaded = LoadedConfig();
  EXPECT_EQ(loaded.backend, BACKEND_AUTO);
  EXPECT_EQ(loaded.algorithm, ALGO_AUTO);
  EXPECT_EQ(loaded.protocols, PROTO_ALL);
  EXPECT_FALSE(loaded.multi_rank_gpu);
  EXPECT_EQ(loaded.max_ctas, CONFIG_UNSET);
  EXPECT_EQ(loaded.init_timeout_seconds, 600);
  EXPECT_EQ(loaded.debug_level, DEBUG_UNSET);
  EXPECT_STREQ(loaded.comm_id, "");
  EXPECT_EQ(ConfigWarnings(), "");
}

TEST_F(Settings, EachHasAFieldOfItsTypeAndAGoodDefault) {
  for (size_t i = 0; i < setting_count; i++) {
    const setting &entry = settings[i];
    SCOPED_TRACE(entry.name);
    size_t bytes = sizeof(int);
    if (entry.type == SETTING_FLAG) bytes = sizeof(bool);
    if (entry.type == SETTING_COUNTER) bytes = sizeof(uint64_t);
    EXPECT_TRUE(entry.type == SETTING_TEXT || entry.field_bytes == bytes);
    config values = {};
    EXPECT_TRUE(!entry.default_value ||
                setting_parse(&entry, span_of(entry.default_value), &values));
    for (size_t j = 0; j < i; j++) {
      EXPECT_NE(entry.field_offset, settings[j].field_offset) << settings[j].name;
    }
  }
}

TEST_F(Settings, ComeFromTheEnvironment) {
  Set("PARTCCL_BACKEND", "CPU");
  Set("PARTCCL_ALGO", " twoshot\r");
  Set("NCCL_MULTI_RANK_GPU_ENABLE", "1");
  Set("NCCL_MIN_CTAS", "010");
  Set("NCCL_MAX_CTAS", "0x20");
  Set("NCCL_SOCKET_IFNAME", "^=eth0,eth1");
  Set("NCCL_SOCKET_FAMILY", "AF_INET6");
  Set("PARTCCL_TEST_FIRST_EPOCH", "18446744073709551615");
  const config loaded = LoadedConfig();
  EXPECT_EQ(loaded.backend, BACKEND_CPU);
  EXPECT_EQ(loaded.algorithm, ALGO_TWO_SHOT);
  EXPECT_TRUE(loaded.multi_rank_gpu);
  EXPECT_EQ(loaded.min_ctas, 8);
  EXPECT_EQ(loaded.max_ctas, 32);
  EXPECT_STREQ(loaded.socket_ifname, "^=eth0,eth1");
  EXPECT_EQ(loaded.socket_family, AF_INET6);
  EXPECT_EQ(loaded.test_first_epoch, UINT64_MAX);
  EXPECT_EQ(ConfigWarnings(), "");
}

TEST_F(Settings, BadValueGetsAWarningThatNamesItAndWhatIsGood) {
  struct Case {
    std::string name;
    std::string value;
    std::string good;
  };
  const std::vector<Case> cases = {
      {"PARTCCL_BACKEND", "rocm", "auto, hip, cuda or cpu"},
      {"NCCL_MULTI_RANK_GPU_ENABLE", "true", "0 or 1"},
      {"NCCL_MULTI_RANK_GPU_ENABLE", "2", "0 or 1"},
      {"NCCL_MAX_CTAS", "0", "1 to 65535"},
      {"NCCL_MAX_CTAS", "-1", "1 to 65535"},
      {"NCCL_MAX_CTAS", "4294967297", "1 to 65535"},
      {"NCCL_MAX_NCHANNELS", "1.5", "1 to 65535"},
      {"PARTCCL_INIT_TIMEOUT", "30s", "0 to 2147483647"},
      {"PARTCCL_TEST_FIRST_EPOCH", "18446744073709551616", "0 to 2^64 - 1"},
      {"NCCL_DEBUG", "1", "NONE, VERSION"},
      {"NCCL_DEBUG_SUBSYS", "INIT COLL", "a comma list of INIT"},
      {"NCCL_PROTO", "LL64", "a comma list of LL, LL128 or Simple"},
  };
  const config defaults = LoadedConfig();
  for (const Case &bad : cases) {
    Set(bad.name, bad.value);
    EXPECT_CONTAINS(ConfigWarnings(), bad.name + "=" + bad.value + "; it takes " + bad.good);
    const config loaded = LoadedConfig();
    for (size_t i = 0; i < setting_count; i++) {
      EXPECT_EQ(FieldOf(settings[i], loaded), FieldOf(settings[i], defaults)) << bad.name;
    }
    unsetenv(bad.name.c_str());
  }
}

TEST_F(Settings, TextIsNeverCutShort) {
  const std::string longest(CONFIG_TEXT_BYTES - 1, 'h');
  Set("NCCL_HOSTID", longest);
  EXPECT_EQ(LoadedConfig().host_id, longest);
  Set("NCCL_HOSTID", longest + std::string(5000, 'h'));
  EXPECT_STREQ(LoadedConfig().host_id, "");
  EXPECT_CONTAINS(ConfigWarnings(), "it takes text of up to 255 bytes");
}

TEST_F(Settings, OwnNameWinsOverTheOlderOne) {
  Set("NCCL_MAX_NCHANNELS", "4");
  EXPECT_EQ(LoadedConfig().max_ctas, 4);
  WriteFile(kSystemConf, "NCCL_MAX_CTAS=8\n");
  EXPECT_EQ(LoadedConfig().max_ctas, 8);
}

TEST_F(Settings, MostBlocksWinsOverFewest) {
  Set("NCCL_MIN_CTAS", "16");
  Set("NCCL_MAX_CTAS", "4");
  EXPECT_EQ(LoadedConfig().min_ctas, 4);
  EXPECT_CONTAINS(ConfigWarnings(), "NCCL_MIN_CTAS=16 is above NCCL_MAX_CTAS=4");
}

TEST_F(Settings, MisspeltNameGetsASuggestion) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"PARTCCL_BACKNED", "PARTCCL_BACKEND"},
      {"PARTCCL_ALGORITHM", "PARTCCL_ALGO"},
      {"PARTCCL_TIMEOUT_MS", "PARTCCL_ENGINE_TIMEOUT_MS"},
      {"PARTCL_ALGO", "PARTCCL_ALGO"},
      {"partccl_backend", "PARTCCL_BACKEND"},
      {"PARTCCL_DEBUG", "NCCL_DEBUG"},
      {"NCCL_debug", "NCCL_DEBUG"},
  };
  for (const auto &[typed, meant] : cases) {
    Set(typed, "1");
    EXPECT_CONTAINS(ConfigWarnings(), std::string(typed).append("; did you mean ").append(meant));
    unsetenv(typed.c_str());
  }
}

TEST_F(Settings, OthersOfNcclAreOnlyMentionedAndWithoutTheirValues) {
  Set("NCCL_ALGO", "Ring");
  Set("NCCL_PLUGIN_TOKEN", "hunter2");
  EXPECT_EQ(ConfigWarnings(), "");
  Set("NCCL_DEBUG", "INFO");
  const Output output = RunInChild([] {
    config loaded;
    config_load(&loaded);
  });
  EXPECT_CONTAINS(output.out, "NCCL_DEBUG set by environment to INFO");
  EXPECT_CONTAINS(output.out, "NCCL_ALGO set by environment has no effect");
  EXPECT_LACKS(output.out, "hunter2");
}

// Those of NVIDIA's and AMD's containers, of vLLM with and without batch invariance, and of
// clusters.
TEST_F(Settings, ThoseOfOrdinaryJobsCauseNoWarning) {
  WriteFile(kSystemConf, R"(
    NCCL_VERSION=2.28.9-1
    NCCL_HOME=/usr/local
    NCCL_ASYNC_ERROR_HANDLING=1
    NCCL_BLOCKING_WAIT=0
    NCCL_TIMEOUT=1800
    NCCL_CUMEM_ENABLE=0
    NCCL_LAUNCH_MODE=GROUP
    NCCL_NVLS_ENABLE=0
    NCCL_ALGO=allreduce:tree
    NCCL_PROTO=Simple
    NCCL_MIN_NCHANNELS=112
    NCCL_NTHREADS=1
    NCCL_SOCKET_NTHREADS=1
    NCCL_P2P_DISABLE=1
    NCCL_IB_HCA=^mlx5_0:1
    NCCL_NET_PLUGIN=none
    NCCL_CTA_POLICY=ZERO
    NCCL_DEBUG_SUBSYS=INIT,GRAPH,NET
    RCCL_MSCCL_ENABLE=0
    TORCH_NCCL_ASYNC_ERROR_HANDLING=1
    VLLM_NCCL_SO_PATH=libnccl.so.2)");
  EXPECT_EQ(ConfigWarnings(), "");
}

TEST_F(Settings, PolicyTakesNamesToo) {
  const std::vector<std::pair<std::string, int>> cases = {
      {"2", 2}, {"zero", 2}, {"DEFAULT", 0}, {"EFFICIENCY|ZERO", 3}, {"ZERO|FAST", CONFIG_UNSET}};
  for (const auto &[value, policy] : cases) {
    Set("NCCL_CTA_POLICY", value);
    EXPECT_EQ(LoadedConfig().cta_policy, policy) << value;
  }
}

TEST_F(Settings, WarnOnceHoweverOftenTheyAreRead) {
  Set("NCCL_MAX_CTAS", "many");
  const Output output = RunInChild([] {
    config loaded;
    for (int i = 0; i < 3; i++) config_load(&loaded);
  });
  EXPECT_EQ(CountOf("NCCL_MAX_CTAS=many", output.err), 1U);
}

TEST_F(Settings, ProtocolsFollowNcclsSyntax) {
  const std::vector<std::pair<std::string, int>> cases = {
      {"LL", PROTO_LL},
      {"ll128", PROTO_LL128},
      {"SIMPLE, LL,", PROTO_LL | PROTO_SIMPLE},
      {"^LL128", PROTO_LL | PROTO_SIMPLE},
      {"^LL,LL128", PROTO_SIMPLE},
      {"allreduce:LL", PROTO_LL},
      {"LL,Simple;allreduce:^LL", PROTO_LL128 | PROTO_SIMPLE},
      {"Simple;broadcast:LL;", PROTO_SIMPLE},
      {"allgather:LL", PROTO_ALL},
  };
  for (const auto &[value, protocols] : cases) {
    Set("NCCL_PROTO", value);
    EXPECT_EQ(LoadedConfig().protocols, protocols) << value;
    EXPECT_EQ(ConfigWarnings(), "");
  }
  for (const std::string bad : {"^LL,LL128,Simple", "LL;Simple", "allreduc:LL", "allreduce:", ",",
                                "LL,^Simple", "LL;broadcast:Ring"}) {
    Set("NCCL_PROTO", bad);
    EXPECT_EQ(LoadedConfig().protocols, PROTO_ALL) << bad;
    EXPECT_CONTAINS(ConfigWarnings(), "ignoring NCCL_PROTO=" + bad);
  }
}

bool IsInRange(const setting &entry, const config &values) {
  const std::string field = FieldOf(entry, values);
  int number = 0;
  field.copy(reinterpret_cast<char *>(&number), sizeof number);
  if (entry.type == SETTING_INTEGER) return number >= entry.minimum && number <= entry.maximum;
  if (entry.type == SETTING_PROTOCOLS) return number > 0 && number <= PROTO_ALL;
  if (entry.type == SETTING_FLAG) return number <= 1;
  return entry.type != SETTING_TEXT || field.back() == '\0';
}

TEST_F(Settings, AnyValueIsTakenInRangeOrChangesNothing) {
  const std::vector<std::string> pieces = {
      "0", "1", "65535", "99999999999", "0x",  "-",    " ",         "^",    ",",
      ";", ":", "LL",    "LL128",       "cpu", "INIT", "allreduce", "\xff", std::string(200, 'x')};
  std::mt19937 random(1);
  const config defaults = LoadedConfig();
  for (int round = 0; round < 20000; round++) {
    std::string value;
    for (size_t left = 1 + (random() % 4); left > 0; left--)
      value += pieces[random() % pieces.size()];
    const setting &entry = settings[random() % setting_count];
    config values = defaults;
    const bool taken = setting_parse(&entry, {value.data(), value.size()}, &values);
    ASSERT_TRUE(taken ? IsInRange(entry, values)
                      : FieldOf(entry, values) == FieldOf(entry, defaults))
        << entry.name << "=" << value;
  }
}

}  // namespace
