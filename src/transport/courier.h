// Carries tickets for memory between the processes of one host, over Unix sockets.
// A connection holds one request and at most one reply.
#ifndef PARTCCL_TRANSPORT_COURIER_H
#define PARTCCL_TRANSPORT_COURIER_H

#include "device/device.h"

// Anyone on the host can see the name. Only the job knows the key.
struct courier_address {
  uint64_t name;
  uint64_t key[2];
};

enum parcel_kind {
  PARCEL_FETCH_BOARD,
  PARCEL_FETCH_GATHER,
  PARCEL_FETCH_ARENA,  // `number` is the rank that allocated it
  PARCEL_OFFER,        // `number` names the buffer within the sending process
  PARCEL_RETRACT,
  PARCEL_ASK_FOR_STAGE,  // the reply's `number` is an ncclResult_t
  PARCEL_STAGE_RUN,      // `number` is its first rank
  PARCEL_PING,
  PARCEL_REPLY,  // to an offer, `number` is where the buffer was mapped
};

struct parcel {
  enum parcel_kind kind;
  int sender;
  uint64_t number;
  // A buffer of several segments is offered one by one, in order.
  uint64_t offset;
  uint64_t whole_bytes;
  uint64_t era;  // of the stage
  struct ticket ticket;
};

#define PARCEL(...) ((struct parcel){.ticket.descriptor = -1, __VA_ARGS__})

// These return a socket, or -1 with errno set.
int courier_listen(const struct courier_address *own);
int courier_accept(int listener, const struct courier_address *own, struct parcel *request);
int courier_request(const struct courier_address *peer, const struct parcel *request);

// The descriptor of a parcel that was sent stays open; one that arrives is the receiver's to close.
void courier_reply(int connection, const struct parcel *reply);
// Closes the connection. False, with errno set, if no reply came by the deadline.
bool courier_await_reply(int connection, int64_t deadline_microseconds, struct parcel *reply);

void ticket_discard(const struct ticket *ticket);

#endif
