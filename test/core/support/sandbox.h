// Keeps the settings of whoever runs the tests away from them.
#ifndef PARTCCL_TEST_CORE_SANDBOX_H
#define PARTCCL_TEST_CORE_SANDBOX_H

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "support/internals.h"

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)
#define EXPECT_LACKS(text, part) EXPECT_PRED_FORMAT2(testing::IsNotSubstring, part, text)

// Stand-ins for the real conf files, in the sandbox.
constexpr const char *kUserConf = ".nccl.conf";
constexpr const char *kSystemConf = "system.conf";

// A test starts with no settings, in an empty directory that is also its home.
class Sandbox : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  std::string directory_;
};

void Set(const std::string &variable, const std::string &value);
void WriteFile(const std::string &path, const std::string &contents);
std::string ReadFile(const std::string &path);
size_t CountOf(const std::string &part, const std::string &text);

struct Output {
  std::string out;
  std::string err;
};

// Runs `body` in a child process, as the log remembers what it has said. Its assertions count.
Output RunInChild(const std::function<void()> &body);

config LoadedConfig();
// What loading the settings prints while NCCL_DEBUG is unset.
std::string ConfigWarnings();

#endif
