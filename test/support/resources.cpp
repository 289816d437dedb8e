#include "support/resources.h"

#include <dirent.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

#include "support/checks.h"
#include "support/options.h"

namespace {

constexpr size_t kWarmUpCycles = 3;
constexpr int kPollMicroseconds = 10000;
constexpr int kPolls = 300;
// The GPU's runtime keeps pools of its own.
constexpr int64_t kDeviceSlack = 16 * kMiB;

int64_t CountEntries(const char *path) {
  DIR *directory = opendir(path);
  if (directory == nullptr) Abandon(SOURCE("opendir"), path);
  int64_t count = 0;
  while (readdir(directory) != nullptr) count++;
  closedir(directory);
  return count;
}

// Empty if nothing has grown. malloc and the thread library may keep a few mappings.
std::string Growth(const Driver &driver, const Resources &before, size_t cycles) {
  const Resources now = Measure(driver);
  std::string text;
  const auto compare = [&](const char *name, int64_t growth, int64_t slack) {
    if (growth > slack) text += std::to_string(growth) + " more " + name + "; ";
  };
  compare("descriptors", now.descriptors - before.descriptors, 0);
  compare("threads", now.threads - before.threads, 0);
  compare("mappings", now.mappings - before.mappings, 16 + static_cast<int64_t>(cycles / 8));
  compare("bytes of shared or device memory", now.shared_bytes - before.shared_bytes,
          driver.on_gpu() ? kDeviceSlack : 0);
  return text;
}

}  // namespace

Resources Measure(const Driver &driver) {
  Resources held = {CountEntries("/proc/self/fd"), CountEntries("/proc/self/task"), 0, 0};
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    int64_t begin = 0;
    int64_t end = 0;
    std::string permissions;
    (std::istringstream(line) >> std::hex >> begin).ignore() >> end >> permissions;
    if (!permissions.empty() && permissions.back() == 's') held.shared_bytes += end - begin;
    // Sanitizers keep freed memory mapped.
    if (!kSanitized) held.mappings++;
  }
  if (driver.on_gpu()) held.shared_bytes = MemoryInUse();
  return held;
}

int64_t MemoryInUse() {
  if (Client().kind != CLIENT_CPU) {
    size_t free_bytes = 0;
    MUST(Client().free_memory(&free_bytes));
    return -static_cast<int64_t>(free_bytes);
  }
  int64_t total_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

void ExpectNoLeaks(Driver &driver, size_t cycles, const std::function<void()> &cycle) {
  for (size_t i = 0; i < kWarmUpCycles; i++) cycle();
  driver.Barrier();
  const Resources before = driver.leads_process() ? Measure(driver) : Resources{};
  driver.Barrier();
  for (size_t i = 0; i < cycles; i++) cycle();
  driver.Barrier();
  if (driver.leads_process()) {
    // Helper threads let go in their own time.
    std::string growth = Growth(driver, before, cycles);
    for (int poll = 0; poll < kPolls && !growth.empty(); poll++) {
      SleepMicroseconds(kPollMicroseconds);
      growth = Growth(driver, before, cycles);
    }
    if (!growth.empty()) Fail(SOURCE("leak"), growth + "in " + std::to_string(cycles) + " cycles");
  }
  driver.Barrier();
}
