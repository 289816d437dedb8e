#include <sys/stat.h>

#include <random>
#include <vector>

#include "support/sandbox.h"

namespace {

using ConfFiles = Sandbox;

TEST_F(ConfFiles, EnvironmentWinsThenTheUsersFileThenTheSystems) {
  Set("NCCL_HOSTID", "environment");
  WriteFile(kUserConf, "NCCL_HOSTID=user\nNCCL_MAX_CTAS=2\n");
  WriteFile(kSystemConf, "NCCL_HOSTID=system\nNCCL_MAX_CTAS=3\nPARTCCL_BACKEND=hip\n");
  const config loaded = LoadedConfig();
  EXPECT_STREQ(loaded.host_id, "environment");
  EXPECT_EQ(loaded.max_ctas, 2);
  EXPECT_EQ(loaded.backend, BACKEND_HIP);
  EXPECT_EQ(ConfigWarnings(), "");
}

TEST_F(ConfFiles, NamedFileReplacesOnlyTheUsers) {
  Set("NCCL_CONF_FILE", "job.conf");
  WriteFile("job.conf", "NCCL_HOSTID=job\n");
  WriteFile(kUserConf, "NCCL_HOSTID=user\nNCCL_MAX_CTAS=2\n");
  WriteFile(kSystemConf, "NCCL_HOSTID=system\nNCCL_MAX_CTAS=3\n");
  EXPECT_STREQ(LoadedConfig().host_id, "job");
  EXPECT_EQ(LoadedConfig().max_ctas, 3);
}

TEST_F(ConfFiles, EmptyVariableRestoresTheDefault) {
  Set("NCCL_MAX_CTAS", "");
  WriteFile(kUserConf, "NCCL_MAX_CTAS=2\n");
  EXPECT_EQ(LoadedConfig().max_ctas, CONFIG_UNSET);
  EXPECT_EQ(ConfigWarnings(), "");
}

TEST_F(ConfFiles, LeaveTheEnvironmentAlone) {
  WriteFile(kUserConf, "NCCL_MAX_CTAS=2\n");
  EXPECT_EQ(LoadedConfig().max_ctas, 2);
  EXPECT_EQ(getenv("NCCL_MAX_CTAS"), nullptr);
}

TEST_F(ConfFiles, AreReadAsPeopleWriteThem) {
  for (const char *contents : {
           "NCCL_HOSTID=node#1\nNCCL_MAX_CTAS=4",
           "NCCL_HOSTID=node#1\r\nNCCL_MAX_CTAS=4\r\n",
           "NCCL_HOSTID=node#1\rNCCL_MAX_CTAS=4\r",
           "\xef\xbb\xbfNCCL_HOSTID=node#1\nNCCL_MAX_CTAS=4\n",
           "NCCL_HOSTID=node#1\n\xef\xbb\xbfNCCL_MAX_CTAS=4\n",
           "  NCCL_HOSTID = node#1  \n\n \t\n\tNCCL_MAX_CTAS\t=\t4\n",
           "NCCL_HOSTID=\"node#1\"\nNCCL_MAX_CTAS='4' # four\n",
           "#!/bin/sh\nexport NCCL_HOSTID=node#1\nexport\t NCCL_MAX_CTAS=\"4\"\n",
           "# caf\xe9\n  # NCCL_MAX_CTAS=8\nNCCL_HOSTID=node#1 # ours\nNCCL_MAX_CTAS=4\t#\n",
           "NCCL_IB_HCA==mlx5_0:1\nFI_PROVIDER=efa\nNCCL_HOSTID=node#1\nNCCL_MAX_CTAS=4\n",
       }) {
    SCOPED_TRACE(contents);
    WriteFile(kUserConf, contents);
    EXPECT_STREQ(LoadedConfig().host_id, "node#1");
    EXPECT_EQ(LoadedConfig().max_ctas, 4);
    EXPECT_EQ(ConfigWarnings(), "");
  }
}

TEST_F(ConfFiles, BadLineIsNamedAndTheRestCount) {
  for (const std::string line :
       {"NCCL_HOSTID: a", "NCCL_HOSTID a", "[nccl]", "=a", "NCCL_HOSTID=\"a", "NCCL_HOSTID='a'b",
        "set NCCL_HOSTID=a", "NCCL_HOSTID=\u201ca\u201d", "NCCL_HOSTID=\u00a0a",
        "export NCCL_HOSTID=a NCCL_DEBUG=INFO"}) {
    WriteFile(kUserConf, "# first\r\n" + line + "\r\nNCCL_MAX_CTAS=4\r\n");
    EXPECT_CONTAINS(ConfigWarnings(), ".conf:2: ignoring a line that is not NAME=VALUE: " + line);
    EXPECT_STREQ(LoadedConfig().host_id, "");
    EXPECT_EQ(LoadedConfig().max_ctas, 4);
  }
}

TEST_F(ConfFiles, WarningsGiveTheLine) {
  WriteFile(
      kSystemConf,
      "NCCL_MAX_CTAS=4\nNCCL_MAX_CTAS=8\nNCCL_PROTO=fast\nnccl_debug=INFO\nPARTCCL_FAST_MODE=1");
  const std::string warnings = ConfigWarnings();
  EXPECT_CONTAINS(warnings, "system.conf:2: ignoring NCCL_MAX_CTAS, as an earlier line sets it");
  EXPECT_CONTAINS(warnings, "system.conf:3: ignoring NCCL_PROTO=fast");
  EXPECT_CONTAINS(warnings, "system.conf:4: ignoring nccl_debug; did you mean NCCL_DEBUG?");
  EXPECT_CONTAINS(warnings, "system.conf:5: ignoring PARTCCL_FAST_MODE, as there is no such");
  EXPECT_EQ(LoadedConfig().max_ctas, 4);
}

TEST_F(ConfFiles, OneThatCannotBeUsedIsNamed) {
  Set("NCCL_CONF_FILE", "job.conf");
  EXPECT_CONTAINS(ConfigWarnings(), "job.conf: No such file or directory");
  WriteFile("job.conf", std::string("\xff\xfeN\0C\0C\0L\0", 10));
  EXPECT_CONTAINS(ConfigWarnings(), "job.conf:1: ignoring the file, as it is not plain text");
  WriteFile("job.conf", std::string(100000, '#'));
  EXPECT_CONTAINS(ConfigWarnings(), "job.conf: File too large");
  ASSERT_EQ(mkdir(kSystemConf, 0700), 0);
  EXPECT_CONTAINS(ConfigWarnings(), "system.conf: Is a directory");
}

TEST_F(ConfFiles, MissingHomeDirectoryIsNoFault) {
  Set("HOME", "absent");
  EXPECT_EQ(ConfigWarnings(), "");
}

TEST_F(ConfFiles, GoodLineCountsAmongAnyOthers) {
  const std::vector<std::string> pieces = {
      "NCCL_PROTO", "NCCL_HOSTID", "PARTCCL_", "export ",
      "=",          "=",           "\"",       "'",
      "#",          " ",           "\t",       "\r",
      "\n",         "%s",          "\xef",     std::string(300, 'A')};
  std::mt19937 random(1);
  const auto junk = [&] {
    std::string text;
    for (size_t left = random() % 16; left > 0; left--) text += pieces[random() % pieces.size()];
    return text;
  };
  for (int blocks = 1; blocks <= 500; blocks++) {
    std::string contents = junk();
    contents += "\nNCCL_MAX_CTAS=" + std::to_string(blocks) + "\n" + junk();
    WriteFile(kUserConf, contents);
    ASSERT_EQ(LoadedConfig().max_ctas, blocks) << contents;
  }
}

}  // namespace
