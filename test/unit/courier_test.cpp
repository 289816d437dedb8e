// The sockets that carry memory between processes.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>

extern "C" {
#include "core/fork.h"
#include "transport/courier.h"
}

namespace {

class Courier : public testing::Test {
 protected:
  void SetUp() override {
    address.name = std::random_device()();
    ASSERT_TRUE(courier_open(&own, &address));
    request.ticket.descriptor = -1;
  }
  void TearDown() override { courier_close(&own); }

  courier_address address = {0, {11, 12}};
  courier own{};
  parcel request{};
  parcel received{};
};

TEST_F(Courier, CarriesADescriptorAndAReply) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  request.number = 42;
  request.ticket.descriptor = ends[1];
  const int asking = courier_request(&address, &request);
  const int answering = courier_take(&own, &received);
  ASSERT_GE(answering, 0);
  EXPECT_EQ(received.number, 42);
  char byte = 'x';
  EXPECT_EQ(write(received.ticket.descriptor, &byte, 1), 1);
  EXPECT_EQ(read(ends[0], &byte, 1), 1);
  ticket_discard(&received.ticket);

  request.number = 43;
  request.ticket.descriptor = -1;
  courier_reply(answering, &request);
  ASSERT_TRUE(courier_await_reply(asking, 0, &received));
  EXPECT_EQ(received.number, 43);
  EXPECT_EQ(received.ticket.descriptor, -1);
  for (const int descriptor : {asking, answering, ends[0], ends[1]}) descriptor_close(descriptor);
}

TEST_F(Courier, GivesNothingToAWrongKey) {
  courier_address guess = address;
  guess.key[1]++;
  const int asking = courier_request(&guess, &request);
  EXPECT_EQ(courier_take(&own, &received), -1);
  EXPECT_FALSE(courier_await_reply(asking, 1000, &received));
  EXPECT_EQ(errno, ECONNRESET);
  descriptor_close(asking);
}

TEST_F(Courier, AReplyMayComeAfterAWaitHasEnded) {
  const int asking = courier_request(&address, &request);
  EXPECT_FALSE(courier_await_reply(asking, 2, &received));
  EXPECT_EQ(errno, EAGAIN);
  const int answering = courier_take(&own, &received);
  courier_reply(answering, &request);
  EXPECT_TRUE(courier_await_reply(asking, 0, &received));
  for (const int descriptor : {asking, answering}) descriptor_close(descriptor);
}

TEST_F(Courier, SilentConnectionsHoldNobodyUp) {
  sockaddr_un name{};
  socklen_t length = sizeof name;
  ASSERT_EQ(getsockname(own.listener, reinterpret_cast<sockaddr *>(&name), &length), 0);
  std::array<int, size_t{3} * MAX_SILENT_CONNECTIONS> silent{};
  for (int &connection : silent) {
    connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    ASSERT_TRUE(connection >= 0 &&
                connect(connection, reinterpret_cast<sockaddr *>(&name), length) == 0);
    EXPECT_EQ(courier_take(&own, &received), -1);
  }
  EXPECT_EQ(own.waiting_count, MAX_SILENT_CONNECTIONS);
  const int asking = courier_request(&address, &request);
  const int answering = courier_take(&own, &received);
  EXPECT_GE(answering, 0);
  for (const int descriptor : {asking, answering}) descriptor_close(descriptor);
  for (const int connection : silent) close(connection);
}

}  // namespace
