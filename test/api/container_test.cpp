// Ranks with as little as a container gives them.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "support/job_test.h"
#include "support/launcher.h"

namespace {

void RunSharedAndPlainCalls(Driver &driver, const Settings &settings) {
  const Calls calls = {{3}, {70001}, MessageOf(0, 1, 300007)};
  for (const Path &path : {kDirect, kDefaultPath}) {
    RunCalls(driver, Comm(driver, path, settings), calls);
  }
}

// For this thread, and those that it starts.
void DenyReachingIntoOtherProcesses() {
  std::vector<sock_filter> rules = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t call :
       {SYS_ptrace, SYS_pidfd_getfd, SYS_process_vm_readv, SYS_process_vm_writev}) {
    rules.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
  }
  rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program = {static_cast<uint16_t>(rules.size()), rules.data()};
  MUST_SYSTEM(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  MUST_SYSTEM(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  EXPECT_TRUE(syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno == EPERM);
}

JOB_TEST(Containers, NeedNotAllowPtraceOrItsLike, WithEnvironment("", Processes(2))) {
  DenyReachingIntoOtherProcesses();
  RunSharedAndPlainCalls(driver, {});
}

void RaiseLoopback() {
  const int any_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  ifreq request = {{"lo"}, {}};
  request.ifr_flags = IFF_UP;
  MUST_SYSTEM(ioctl(any_socket, SIOCSIFFLAGS, &request) == 0);
  close(any_socket);
}

// Only the job's own processes start in the new namespace.
TEST(ContainersNetwork, NeedsNoInterfaceButLoopback) {
  (void)ThisMachine();
  const int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
  if (setns(home, CLONE_NEWNET) != 0 || unshare(CLONE_NEWNET) != 0) {
    close(home);
    GTEST_SKIP() << "needs the right to make a network namespace";
  }
  RaiseLoopback();
  const Body body = [](Driver &driver) {
    RunSharedAndPlainCalls(driver, {{"NCCL_SOCKET_IFNAME", std::nullopt}});
  };
  EXPECT_EQ(RunJob({WithEnvironment("", Processes(2)), body}), "");
  MUST_SYSTEM(setns(home, CLONE_NEWNET) == 0);
  close(home);
}

JOB_TEST(Containers, MayShowEachRankOnlyItsOwnDevice,
         Only(Needs::kAmdDevices,
              WithEnvironment("ROCR_VISIBLE_DEVICES=% API_TEST_DEVICE_STRIDE=0", Processes(2)))) {
  int devices = 0;
  MUST(Client().device_count(&devices));
  EXPECT_EQ(devices, 1);
  RunSharedAndPlainCalls(driver, {{"NCCL_MULTI_RANK_GPU_ENABLE", std::nullopt}});
}

}  // namespace
