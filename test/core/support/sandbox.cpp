#include "support/sandbox.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

// Takes the place of the library's, which names a file in /etc.
const flavor library_flavor = {"NCCL", kUserConf, kSystemConf};

namespace {

constexpr unsigned kChildSeconds = 60;

void UnsetSettings() {
  std::vector<std::string> names;
  for (char **variable = environ; *variable != nullptr; variable++) {
    const std::string entry = *variable;
    names.push_back(entry.substr(0, entry.find('=')));
  }
  for (const std::string &name : names) {
    if (name.find("CCL_") != std::string::npos) unsetenv(name.c_str());
  }
}

[[noreturn]] void BeChild(const std::function<void()> &body) {
  alarm(kChildSeconds);
  const testing::TestResult &result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  const int earlier_failures = result.total_part_count();
  if (!std::freopen("child.out", "w", stdout) || !std::freopen("child.err", "w", stderr)) _exit(2);
  body();
  std::fflush(nullptr);
  _exit(result.total_part_count() == earlier_failures ? 0 : 1);
}

}  // namespace

void Sandbox::SetUp() {
  UnsetSettings();
  directory_ = testing::TempDir() + "partccl-test-XXXXXX";
  ASSERT_NE(mkdtemp(directory_.data()), nullptr);
  std::filesystem::current_path(directory_);
  Set("HOME", directory_);
}

void Sandbox::TearDown() {
  std::filesystem::current_path(testing::TempDir());
  std::filesystem::remove_all(directory_);
}

void Set(const std::string &variable, const std::string &value) {
  setenv(variable.c_str(), value.c_str(), 1);
}

void WriteFile(const std::string &path, const std::string &contents) {
  std::ofstream(path) << contents;
}

std::string ReadFile(const std::string &path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

size_t CountOf(const std::string &part, const std::string &text) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) count++;
  return count;
}

Output RunInChild(const std::function<void()> &body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) BeChild(body);
  int status = -1;
  if (child > 0) waitpid(child, &status, 0);
  Output output = {ReadFile("child.out"), ReadFile("child.err")};
  EXPECT_EQ(status, 0) << "the child printed:\n" << output.out << output.err;
  return output;
}

config LoadedConfig() {
  config loaded;
  config_load_quietly(&loaded);
  return loaded;
}

std::string ConfigWarnings() {
  const Output output = RunInChild([] {
    config loaded;
    config_load(&loaded);
  });
  return output.err;
}
