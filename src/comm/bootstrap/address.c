#include "comm/bootstrap/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/text.h"

enum { UNUSABLE = INT_MAX };

static socklen_t bytes_of_family(int family) {
  if (family == AF_INET) return sizeof(struct sockaddr_in);
  return family == AF_INET6 ? sizeof(struct sockaddr_in6) : 0;
}

static void copy_address(union address *address, const struct sockaddr *source) {
  memset(address, 0, sizeof *address);
  memcpy(address, source, bytes_of_family(source->sa_family));
}

socklen_t address_bytes(const union address *address) {
  return address_is_local(address) ? sizeof address->local
                                   : bytes_of_family(address->any.sa_family);
}

uint16_t address_port(const union address *address) {
  return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

struct address_text address_name(const union address *address) {
  struct address_text name;
  if (address_is_local(address)) {
    snprintf(name.chars, sizeof name.chars, "@%.*s", (int)sizeof address->local.name,
             address->local.name);
    return name;
  }
  char host[INET6_ADDRSTRLEN + IF_NAMESIZE] = "?";
  getnameinfo(&address->any, address_bytes(address), host, sizeof host, NULL, 0, NI_NUMERICHOST);
  snprintf(name.chars, sizeof name.chars, address->any.sa_family == AF_INET ? "%s:%u" : "[%s]:%u",
           host, address_port(address));
  return name;
}

void address_from_number(uint64_t number, union address *address) {
  address->local = (struct local_address){.family = AF_UNIX};
  snprintf(address->local.name, sizeof address->local.name, "partccl:%016" PRIx64, number);
}

static bool is_port(const char *digits) {
  const unsigned long number = strtoul(digits, NULL, 10);
  return digits[strspn(digits, "0123456789")] == '\0' && number >= 1 && number <= UINT16_MAX;
}

// Returns the port, which ends the string, or NULL if the form is wrong.
static const char *split_host_and_port(const char *string, char host[CONFIG_TEXT_BYTES]) {
  struct span rest = span_of(string);
  const bool bracketed = span_skip(&rest, "[");
  const struct span name = span_split(&rest, bracketed ? ']' : ':');
  if (bracketed && !span_skip(&rest, ":")) return NULL;
  if (name.length == 0 || !span_copy(name, host, CONFIG_TEXT_BYTES)) return NULL;
  return is_port(rest.chars) ? rest.chars : NULL;
}

ncclResult_t address_from_comm_id(const struct config *config, union address *address) {
  char host[CONFIG_TEXT_BYTES];
  const char *port = split_host_and_port(config->comm_id, host);
  if (!port) {
    return FAIL(ncclInvalidArgument,
                "NCCL_COMM_ID=%s is not host:port or [IPv6]:port, with a port from 1 to 65535",
                config->comm_id);
  }
  const struct addrinfo hints = {
      .ai_family = config->socket_family, .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
  struct addrinfo *found = NULL;
  const int error = getaddrinfo(host, port, &hints, &found);
  if (error != 0) {
    return FAIL(ncclInvalidArgument, "cannot resolve NCCL_COMM_ID=%s: %s", config->comm_id,
                gai_strerror(error));
  }
  copy_address(address, found->ai_addr);
  freeaddrinfo(found);
  return ncclSuccess;
}

static bool filter_admits(const char *filter, const char *name) {
  struct span list = span_of(filter);
  const bool excluding = span_skip(&list, "^");
  const bool exact = span_skip(&list, "=");
  while (list.length > 0) {
    const struct span item = span_trim(span_split(&list, ','));
    if (item.length == 0) continue;
    if (exact ? span_equals(item, name) : span_starts_with(span_of(name), item)) return !excluding;
  }
  return excluding;
}

// Lower is better.
static int preference_by_name(const char *filter, const char *name) {
  static const char *const default_order[] = {"ib", "^docker,lo,virbr", "docker", "lo", "virbr"};
  if (filter[0] != '\0') return filter_admits(filter, name) ? 0 : UNUSABLE;
  for (int i = 0; i < (int)(sizeof default_order / sizeof default_order[0]); i++) {
    if (filter_admits(default_order[i], name)) return i;
  }
  return UNUSABLE;
}

static int preference_of(const struct config *config, const struct ifaddrs *interface) {
  if (!interface->ifa_addr || !(interface->ifa_flags & IFF_RUNNING)) return UNUSABLE;
  union address address;
  copy_address(&address, interface->ifa_addr);
  const int family = address.any.sa_family;
  if (address_bytes(&address) == 0) return UNUSABLE;
  if (config->socket_family != AF_UNSPEC && config->socket_family != family) return UNUSABLE;

  const int by_name = preference_by_name(config->socket_ifname, interface->ifa_name);
  if (by_name == UNUSABLE) return UNUSABLE;
  // A link-local address is tied to an interface number, which differs between hosts.
  const bool link_local = family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr);
  return (2 * by_name) + link_local;
}

const struct ifaddrs *address_choose_interface(const struct config *config,
                                               const struct ifaddrs *interfaces) {
  const struct ifaddrs *best = NULL;
  int best_preference = UNUSABLE;
  for (; interfaces; interfaces = interfaces->ifa_next) {
    const int preference = preference_of(config, interfaces);
    if (preference < best_preference) {
      best = interfaces;
      best_preference = preference;
    }
  }
  return best;
}

ncclResult_t address_of_this_host(const struct config *config, union address *address) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) != 0) return FAIL_SYSTEM(errno, "cannot list the network interfaces");
  const struct ifaddrs *best = address_choose_interface(config, interfaces);
  const bool found = best != NULL;
  if (found) copy_address(address, best->ifa_addr);
  freeifaddrs(interfaces);
  if (found) return ncclSuccess;
  return FAIL(ncclInvalidUsage,
              "no running network interface fits NCCL_SOCKET_IFNAME=%s and NCCL_SOCKET_FAMILY; "
              "`ip address` lists the interfaces",
              config->socket_ifname);
}
