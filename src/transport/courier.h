// Carries tickets for memory between the processes of one host, over Unix sockets.
// A connection holds one request and at most one reply.
#ifndef PARTCCL_TRANSPORT_COURIER_H
#define PARTCCL_TRANSPORT_COURIER_H

#include "device/device.h"

enum { MAX_SILENT_CONNECTIONS = 16, REFUSAL_BYTES = 256 };

// Anyone on the host can see the name. Only the job knows the key.
struct courier_address {
  uint64_t name;
  uint64_t key[2];
};

struct courier {
  struct courier_address address;
  int poller;    // has input when courier_take has something to do
  int listener;  // -1 while the process cannot take connections
  int failed_accepts;
  int waiting[MAX_SILENT_CONNECTIONS + 1];  // for their requests, oldest first
  int waiting_count;
};

enum parcel_kind {
  PARCEL_FETCH_BOARD,
  PARCEL_FETCH_GATHER,
  PARCEL_FETCH_ARENA,  // `number` is the rank that allocated it
  PARCEL_OFFER,        // `number` names the buffer within the sending process
  PARCEL_RETRACT,
  PARCEL_ASK_FOR_STAGE,
  PARCEL_STAGE_RUN,  // `number` is its first rank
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
  bool lost_descriptor;         // as the receiver had no room for it
  char refusal[REFUSAL_BYTES];  // why a request failed, or empty
};

#define PARCEL(...) ((struct parcel){.ticket.descriptor = -1, __VA_ARGS__})

// Failures set errno. A connection is ended with descriptor_close. The descriptor of a parcel that
// was sent stays open; one that arrives is the receiver's to close.
bool courier_open(struct courier *courier, const struct courier_address *address);
void courier_close(struct courier *courier);
// Gives a request's connection, or -1. Requests come in order, if one was sent before the other
// began. With ENOBUFS some were lost, as no connection could be accepted for a while.
int courier_take(struct courier *courier, struct parcel *request);
void courier_reply(int connection, const struct parcel *reply);

// Gives the connection, or -1. With EAGAIN the peer has no room for it yet.
int courier_request(const struct courier_address *peer, const struct parcel *request);
// With EAGAIN it may still come.
bool courier_await_reply(int connection, int milliseconds, struct parcel *reply);

void ticket_discard(const struct ticket *ticket);

#endif
