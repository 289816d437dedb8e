// Settings, from the environment and the conf files. One table defines them all.
#ifndef PARTCCL_CORE_CONFIG_H
#define PARTCCL_CORE_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

enum backend_kind { BACKEND_AUTO, BACKEND_HIP, BACKEND_CUDA, BACKEND_CPU };
enum algorithm_choice { ALGO_AUTO, ALGO_ONE_SHOT, ALGO_TWO_SHOT, ALGO_DIRECT, ALGO_STAGED };
enum protocol_bit { PROTO_LL = 1, PROTO_LL128 = 2, PROTO_SIMPLE = 4, PROTO_ALL = 7 };

enum { CONFIG_TEXT_BYTES = 256, CONFIG_UNSET = -1 };

struct config {
  int backend;    // enum backend_kind
  int algorithm;  // enum algorithm_choice
  int protocols;  // enum protocol_bit, for AllReduce; never empty
  bool multi_rank_gpu;
  int min_ctas;  // or CONFIG_UNSET
  int max_ctas;  // or CONFIG_UNSET
  bool graph_mixing;
  bool local_register;
  int init_timeout_seconds;
  char host_id[CONFIG_TEXT_BYTES];
  char comm_id[CONFIG_TEXT_BYTES];
  char socket_ifname[CONFIG_TEXT_BYTES];
  int socket_family;  // AF_UNSPEC, AF_INET or AF_INET6
  uint64_t test_first_epoch;
  int test_hold_rank;  // or CONFIG_UNSET
  int test_hold_microseconds;
};

// Reads the settings as they are now. A bad value gets a warning, and the default.
void config_load(struct config *config);

#endif
