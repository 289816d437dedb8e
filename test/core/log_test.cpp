#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>
#include <vector>

#include "support/sandbox.h"

namespace {

using Log = Sandbox;

void LogOneOfEach() {
  log_banner();
  log_banner();
  WARN("a warning");
  INFO(SUBSYS_INIT, "about init");
  INFO(SUBSYS_COLL, "about a call");
}

std::string Host() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size());
  const std::string whole = name.data();
  return whole.substr(0, whole.find('.'));
}

TEST_F(Log, UnsetLevelSendsOnlyWarningsToStandardError) {
  const Output output = RunInChild(LogOneOfEach);
  EXPECT_EQ(output.out, "");
  EXPECT_CONTAINS(output.err, "a warning");
  EXPECT_EQ(CountOf("\n", output.err), 1U);
}

TEST_F(Log, LevelNoneIsSilent) {
  Set("NCCL_DEBUG", "NONE");
  const Output output = RunInChild(LogOneOfEach);
  EXPECT_EQ(output.out + output.err, "");
}

TEST_F(Log, OtherLevelsGoToStandardOutputAfterOneBanner) {
  for (const std::string level : {"VERSION", "warn", "ERROR", "Info", "TRACE"}) {
    SCOPED_TRACE(level);
    Set("NCCL_DEBUG", level);
    const Output output = RunInChild(LogOneOfEach);
    EXPECT_EQ(output.err, "");
    EXPECT_EQ(CountOf("NCCL version 2.32.3+partccl" PARTCCL_VERSION "\n", output.out), 1U);
    EXPECT_CONTAINS(output.out, "a warning");
    EXPECT_EQ(CountOf("about init", output.out), level == "Info" || level == "TRACE" ? 1U : 0U);
    EXPECT_LACKS(output.out, "about a call");
  }
}

TEST_F(Log, SubsystemsChooseTheInfoLines) {
  Set("NCCL_DEBUG", "INFO");
  for (const char *calls_only : {"COLL", "graph,coll,NET", "^INIT"}) {
    Set("NCCL_DEBUG_SUBSYS", calls_only);
    const std::string lines = RunInChild(LogOneOfEach).out;
    EXPECT_CONTAINS(lines, "about a call");
    EXPECT_LACKS(lines, "about init");
    EXPECT_CONTAINS(lines, "a warning");
  }
  Set("NCCL_DEBUG_SUBSYS", "ALL");
  EXPECT_EQ(CountOf("about", RunInChild(LogOneOfEach).out), 2U);
}

TEST_F(Log, LinesHaveNcclsFormat) {
  Set("NCCL_DEBUG", "INFO");
  const Output output = RunInChild([] {
    WriteFile("pid", std::to_string(getpid()));
    log_set_device(3);
    INFO(SUBSYS_INIT, "%d ranks", 8);
    log_write_warning("init.c", 42, "%s", "trouble");
  });
  const std::string prefix = Host() + ":" + ReadFile("pid") + ":" + ReadFile("pid") + " [3] ";
  EXPECT_EQ(output.out, prefix + "NCCL INFO 8 ranks\n" + prefix + "init.c:42 NCCL WARN trouble\n");
}

TEST_F(Log, AnyTextMakesOneLine) {
  const Output output = RunInChild([] {
    WARN("%s", "two\nlines\x1b[2J");
    WARN("%s", std::string(10000, '\n').c_str());
  });
  EXPECT_CONTAINS(output.err, "two\\x0alines\\x1b[2J\n");
  EXPECT_EQ(CountOf("\n", output.err), 2U);
}

TEST_F(Log, FileIsNamedAfterHostAndProcess) {
  Set("NCCL_DEBUG", "WARN");
  Set("NCCL_DEBUG_FILE", "%h.%p.100%%.log");
  const Output output = RunInChild([] {
    WARN("first");
    config loaded;
    config_load(&loaded);
    WARN("second");
    const std::string lines = ReadFile(Host() + "." + std::to_string(getpid()) + ".100%.log");
    EXPECT_CONTAINS(lines, "first");
    EXPECT_CONTAINS(lines, "second");
  });
  EXPECT_EQ(output.out + output.err, "");
}

TEST_F(Log, FileThatDoesNotOpenIsNamedAndNoLineIsLost) {
  Set("NCCL_DEBUG", "WARN");
  Set("NCCL_DEBUG_FILE", "absent/log");
  const std::string lines = RunInChild(LogOneOfEach).out;
  EXPECT_EQ(CountOf("NCCL_DEBUG_FILE=absent/log: No such file or directory", lines), 1U);
  EXPECT_CONTAINS(lines, "a warning");
}

TEST_F(Log, LinesOfManyThreadsStayWhole) {
  constexpr size_t kThreads = 4;
  constexpr size_t kLines = 100;
  Set("NCCL_DEBUG", "WARN");
  Set("NCCL_DEBUG_FILE", "log");
  const std::string message(500, 'm');
  RunInChild([&] {
    std::vector<std::thread> threads(kThreads);
    for (std::thread &thread : threads) {
      thread = std::thread([&] {
        for (size_t i = 0; i < kLines; i++) WARN("%s", message.c_str());
      });
    }
    for (std::thread &thread : threads) thread.join();
  });
  EXPECT_EQ(CountOf("NCCL WARN " + message + "\n", ReadFile("log")), kThreads * kLines);
}

TEST_F(Log, ReaderThatHasGoneEndsNothingAndErrnoStays) {
  RunInChild([] {
    std::array<int, 2> ends = {};
    ASSERT_EQ(pipe(ends.data()), 0);
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
    errno = EDOM;
    WARN("to nobody");
    EXPECT_EQ(errno, EDOM);
  });
}

}  // namespace
