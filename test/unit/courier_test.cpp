// The sockets that carry memory between processes.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

extern "C" {
#include "core/clock.h"
#include "transport/courier.h"
}

namespace {

class Courier : public testing::Test {
 protected:
  void SetUp() override {
    address.name = std::random_device()();
    listener = courier_listen(&address);
    ASSERT_GE(listener, 0);
    request.ticket.descriptor = -1;
  }
  void TearDown() override { close(listener); }

  courier_address address = {0, {11, 12}};
  int listener = -1;
  parcel request{};
  parcel received{};
};

TEST_F(Courier, CarriesADescriptorAndAReply) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  request.number = 42;
  request.ticket.descriptor = ends[1];
  const int asking = courier_request(&address, &request);
  const int answering = courier_accept(listener, &address, &received);
  ASSERT_GE(answering, 0);
  EXPECT_EQ(received.number, 42);
  char byte = 'x';
  EXPECT_EQ(write(received.ticket.descriptor, &byte, 1), 1);
  EXPECT_EQ(read(ends[0], &byte, 1), 1);
  ticket_discard(&received.ticket);

  request.number = 43;
  request.ticket.descriptor = -1;
  courier_reply(answering, &request);
  ASSERT_TRUE(courier_await_reply(asking, clock_microseconds(), &received));
  EXPECT_EQ(received.number, 43);
  EXPECT_EQ(received.ticket.descriptor, -1);
  for (const int descriptor : {answering, ends[0], ends[1]}) close(descriptor);
}

TEST_F(Courier, GivesNothingToAWrongKey) {
  courier_address guess = address;
  guess.key[1]++;
  const int asking = courier_request(&guess, &request);
  EXPECT_EQ(courier_accept(listener, &address, &received), -1);
  EXPECT_FALSE(courier_await_reply(asking, clock_microseconds() + 1000000, &received));
  EXPECT_EQ(errno, ECONNRESET);
}

TEST_F(Courier, StopsWaitingAtTheDeadline) {
  EXPECT_FALSE(courier_await_reply(courier_request(&address, &request), clock_microseconds() + 2000,
                                   &received));
  EXPECT_EQ(errno, ETIMEDOUT);
}

}  // namespace
