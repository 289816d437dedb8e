// Counting the processes that share a device.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <random>

extern "C" {
#include "topology/tenants.h"
}

namespace {

// The library keeps what it knows of a device for good, so these stay too.
const device *NewDevice(uint64_t scheduler, backend_kind kind = BACKEND_HIP) {
  static std::deque<std::pair<backend, device>> devices;
  auto &[runtime, made] = devices.emplace_back();
  runtime.kind = kind;
  made.backend = &runtime;
  made.scheduler = scheduler;
  return &made;
}

uint64_t NewScheduler() {
  return uint64_t{std::random_device()()} + 1;
}

bool ComesTo(const device *gpu, int count, int milliseconds) {
  while (tenants_count(gpu) != count && milliseconds-- > 0) usleep(1000);
  return tenants_count(gpu) == count;
}

TEST(Tenants, AreCountedByScheduler) {
  const uint64_t scheduler = NewScheduler();
  const device *first = NewDevice(scheduler);
  const device *second = NewDevice(scheduler);
  const device *apart = NewDevice(scheduler + 1);
  EXPECT_EQ(tenants_count(first), 1);
  for (const device *gpu : {first, first, apart, second})
    ASSERT_EQ(tenants_enter(gpu), ncclSuccess);
  EXPECT_EQ(tenants_count(second), 2);
  EXPECT_TRUE(ComesTo(first, 2, 5000));
  EXPECT_EQ(tenants_count(apart), 1);
  for (const int remaining : {2, 1}) {
    tenants_leave(first);
    tenants_recount(second);
    EXPECT_EQ(tenants_count(second), remaining);
  }
  tenants_leave(second);
  tenants_leave(apart);
}

TEST(Tenants, AreAloneOnTheCpuAndWhenTakingTurns) {
  for (const auto &[scheduler, kind] :
       {std::pair{uint64_t{0}, BACKEND_CUDA}, std::pair{NewScheduler(), BACKEND_CPU}}) {
    const std::array gpus = {NewDevice(scheduler, kind), NewDevice(scheduler, kind)};
    for (const device *gpu : gpus) ASSERT_EQ(tenants_enter(gpu), ncclSuccess);
    EXPECT_EQ(tenants_count(gpus[1]), 1);
    for (const device *gpu : gpus) tenants_leave(gpu);
  }
}

[[noreturn]] void BeATenantWithAChild(const device *gpu, int release) {
  char byte = 0;
  if (tenants_enter(gpu) == ncclSuccess && fork() > 0) raise(SIGSTOP);
  _exit(static_cast<int>(read(release, &byte, 1)));
}

TEST(Tenants, GoWhenKilledThoughTheirChildrenStay) {
  const device *gpu = NewDevice(NewScheduler());
  std::array<int, 2> release{};
  ASSERT_EQ(pipe(release.data()), 0);
  const pid_t tenant = fork();
  ASSERT_GE(tenant, 0);
  if (tenant == 0) {
    close(release[1]);
    BeATenantWithAChild(gpu, release[0]);
  }
  waitpid(tenant, nullptr, WUNTRACED);
  EXPECT_EQ(tenants_enter(gpu), ncclSuccess);
  EXPECT_EQ(tenants_count(gpu), 2);
  kill(tenant, SIGKILL);
  waitpid(tenant, nullptr, 0);
  EXPECT_TRUE(ComesTo(gpu, 1, 5000));
  tenants_leave(gpu);
  for (const int end : release) close(end);
}

}  // namespace
