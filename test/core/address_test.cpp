// Where the root listens: NCCL_COMM_ID and the choice of an interface.
#include <arpa/inet.h>
#include <net/if.h>
#include <unistd.h>

#include <thread>

#include "support/bootstrap_job.h"

namespace {

class CommId : public BootstrapJob {
 protected:
  void Use(const std::string &comm_id) {
    Set("NCCL_COMM_ID", comm_id);
    unsetenv("NCCL_SOCKET_FAMILY");
    config_ = LoadedConfig();
  }

  // Returns a listener on the port.
  int UseOccupiedPort() {
    address own = {};
    int listener = -1;
    EXPECT_EQ(address_of_this_host(&config_, &own), ncclSuccess);
    EXPECT_EQ(socket_listen(&own, &listener), 0);
    Use(address_name(&own).chars);
    return listener;
  }

  void UseFreePort() { socket_close(UseOccupiedPort()); }
};

TEST_F(CommId, EachRankMakesTheIdAndMayComeBeforeRankZero) {
  UseFreePort();
  std::thread early([&] { ExpectSuccess(NewId(), {{1, 3}, {2, 3}}); });
  usleep(100000);
  ExpectSuccess(NewId(), {{0, 3}});
  early.join();
}

TEST_F(CommId, ServesOneCommunicatorAfterTheOther) {
  UseFreePort();
  const auto play_many = [&](int rank) {
    for (int round = 0; round < 20; round++) {
      const Outcome outcome = Play(NewId(), {rank, 2});
      ASSERT_EQ(outcome.result, ncclSuccess) << outcome.cause;
    }
  };
  std::thread other(play_many, 1);
  play_many(0);
  other.join();
}

TEST_F(CommId, TimeLimitNamesRankZero) {
  UseFreePort();
  config_.init_timeout_seconds = 1;
  ExpectOutcome(NewId(), {{1, 2}}, ncclTimeout,
                std::string("waiting for rank 0, at ") + config_.comm_id);
}

TEST_F(CommId, OccupiedPortIsNamed) {
  const int listener = UseOccupiedPort();
  ExpectOutcome(NewId(), {{0, 2}}, ncclSystemError,
                config_.comm_id + std::string(": Address already in use"));
  socket_close(listener);
}

TEST_F(CommId, PortOfAnotherProgramIsRecognised) {
  const int listener = UseOccupiedPort();
  int served = -1;
  std::thread web_server([&] {
    ASSERT_TRUE(Eventually([&] { return socket_accept(listener, &served) == 0; }));
    const std::string reply = "HTTP/1.1 400 Bad Request\r\n\r\n";
    socket_send(served, reply.data(), reply.size(), deadline_in(5));
  });
  ExpectOutcome(NewId(), {{1, 2}}, ncclRemoteError, "belongs to another program");
  web_server.join();
  socket_close(served);
  socket_close(listener);
}

TEST_F(CommId, TakesBothFamilies) {
  for (const char *comm_id : {"127.0.0.1:29500", "[::1]:65535"}) {
    Use(comm_id);
    const address root = RootOf(NewId());
    EXPECT_STREQ(address_name(&root).chars, comm_id);
  }
}

TEST_F(CommId, OfTheWrongFormIsRefused) {
  for (const std::string comm_id :
       {"127.0.0.1", "127.0.0.1:", ":29500", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:http",
        "::1:29500", "[::1]", "[::1:29500", "tcp://127.0.0.1:29500"}) {
    Use(comm_id);
    ncclUniqueId id = {};
    EXPECT_EQ(bootstrap_create_id(&config_, &id), ncclInvalidArgument);
    EXPECT_CONTAINS(error_text_of_thread(), "NCCL_COMM_ID=" + comm_id + " is not host:port");
  }
}

using Interfaces = BootstrapJob;

struct Interface {
  std::string name;
  const char *ip = "127.0.0.1";
  unsigned flags = IFF_UP | IFF_RUNNING;
};

// The name of the one that the settings choose, of interfaces that exist only in this list.
std::string Chosen(const char *filter, std::vector<Interface> interfaces) {
  std::vector<address> addresses(interfaces.size());
  std::vector<ifaddrs> list(interfaces.size());
  for (size_t i = 0; i < list.size(); i++) {
    address &own = addresses[i];
    const bool is_v4 = inet_pton(AF_INET, interfaces[i].ip, &own.v4.sin_addr) == 1;
    if (!is_v4) inet_pton(AF_INET6, interfaces[i].ip, &own.v6.sin6_addr);
    own.any.sa_family = is_v4 ? AF_INET : AF_INET6;
    list[i].ifa_name = interfaces[i].name.data();
    list[i].ifa_flags = interfaces[i].flags;
    list[i].ifa_addr = &own.any;
    if (i > 0) list[i - 1].ifa_next = &list[i];
  }
  Set("NCCL_SOCKET_IFNAME", filter);
  const config loaded = LoadedConfig();
  const ifaddrs *best = address_choose_interface(&loaded, list.data());
  return best ? best->ifa_name : "none";
}

TEST_F(Interfaces, ByDefaultInfiniBandComesFirstAndLoopbackLate) {
  EXPECT_EQ(Chosen("", {{"lo"}, {"docker0"}, {"eth0"}, {"ib0"}}), "ib0");
  EXPECT_EQ(Chosen("", {{"lo"}, {"docker0"}, {"virbr0"}, {"eth0"}}), "eth0");
  EXPECT_EQ(Chosen("", {{"lo"}, {"docker0"}}), "docker0");
  EXPECT_EQ(Chosen("", {{"eth0", "127.0.0.1", IFF_UP}, {"lo"}}), "lo");
}

TEST_F(Interfaces, FilterFollowsNcclsSyntax) {
  const std::vector<Interface> host = {{"lo"}, {"eth10"}, {"eth1"}, {"ib0"}};
  EXPECT_EQ(Chosen("eth1", host), "eth10");
  EXPECT_EQ(Chosen("=eth1", host), "eth1");
  EXPECT_EQ(Chosen("bond, ib", host), "ib0");
  EXPECT_EQ(Chosen("^lo,eth", host), "ib0");
  EXPECT_EQ(Chosen("^=lo,eth10", host), "eth1");
  EXPECT_EQ(Chosen("=eth", host), "none");
}

TEST_F(Interfaces, FamilyIsKeptAndLinkLocalComesLast) {
  const std::vector<Interface> host = {{"eth0", "fe80::1"}, {"eth1"}, {"eth2", "::1"}};
  EXPECT_EQ(Chosen("", host), "eth1");
  Set("NCCL_SOCKET_FAMILY", "AF_INET6");
  EXPECT_EQ(Chosen("", host), "eth2");
  EXPECT_EQ(Chosen("eth0", host), "eth0");
}

TEST_F(Interfaces, NoneThatFitsIsAnErrorThatNamesTheSetting) {
  Set("NCCL_SOCKET_IFNAME", "=no-such-interface");
  config_ = LoadedConfig();
  ncclUniqueId id = {};
  EXPECT_EQ(bootstrap_create_id(&config_, &id), ncclInvalidUsage);
  EXPECT_CONTAINS(error_text_of_thread(), "NCCL_SOCKET_IFNAME==no-such-interface");
}

TEST_F(Interfaces, JobRunsOverIpv6) {
  config_.socket_family = AF_INET6;
  address own = {};
  if (address_of_this_host(&config_, &own) != ncclSuccess) GTEST_SKIP() << "needs IPv6 on loopback";
  ExpectSuccess(NewId(), AllOf(2));
}

}  // namespace
