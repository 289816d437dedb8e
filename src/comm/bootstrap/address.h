// Choosing and naming the root's address.
#ifndef PARTCCL_COMM_BOOTSTRAP_ADDRESS_H
#define PARTCCL_COMM_BOOTSTRAP_ADDRESS_H

#include <ifaddrs.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "core/config.h"
#include "nccl.h"

// An abstract Unix socket's. A sockaddr_un would not fit into a unique id.
struct local_address {
  sa_family_t family;
  char zero;
  char name[25];
};

union address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
  struct local_address local;
};

struct address_text {
  char chars[80];
};

// 0 if the family is none of these.
socklen_t address_bytes(const union address *address);
uint16_t address_port(const union address *address);
struct address_text address_name(const union address *address);

static inline bool address_is_local(const union address *address) {
  return address->any.sa_family == AF_UNIX;
}

void address_from_number(uint64_t number, union address *address);
// Resolves NCCL_COMM_ID.
ncclResult_t address_from_comm_id(const struct config *config, union address *address);
// The address of the best interface that the settings allow, with port 0.
ncclResult_t address_of_this_host(const struct config *config, union address *address);
// That choice among `interfaces`; NULL if none will do.
const struct ifaddrs *address_choose_interface(const struct config *config,
                                               const struct ifaddrs *interfaces);

#endif
