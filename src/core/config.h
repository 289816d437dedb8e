// Settings, from the environment and the conf files. One table defines them all.
#ifndef PARTCCL_CORE_CONFIG_H
#define PARTCCL_CORE_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

enum backend_kind { BACKEND_AUTO, BACKEND_HIP, BACKEND_CUDA, BACKEND_CPU };
enum algorithm_choice {
  ALGO_AUTO,
  ALGO_ONE_SHOT,
  ALGO_TWO_SHOT,
  ALGO_DIRECT,
  ALGO_STAGED,
  ALGO_ENGINES
};
enum protocol_bit { PROTO_LL = 1, PROTO_LL128 = 2, PROTO_SIMPLE = 4, PROTO_ALL = 7 };
enum debug_level { DEBUG_UNSET = -1, DEBUG_NONE, DEBUG_VERSION, DEBUG_WARN, DEBUG_INFO };

enum { CONFIG_TEXT_BYTES = 256, CONFIG_PATH_BYTES = 1024, CONFIG_UNSET = -1 };

struct config {
  int backend;    // enum backend_kind
  int algorithm;  // enum algorithm_choice
  int protocols;  // enum protocol_bit, for AllReduce; never empty
  bool multi_rank_gpu;
  int min_ctas;           // or CONFIG_UNSET
  int max_ctas;           // or CONFIG_UNSET; never below min_ctas
  int cta_policy;         // or CONFIG_UNSET
  int gin_on_partitions;  // 0, 1 or CONFIG_UNSET
  int gin_type;           // NCCL's number, unchecked
  bool doorbell_rule;
  int engine_timeout_milliseconds;
  bool widens_affinity;
  bool graph_mixing;
  bool graph_register;
  bool local_register;
  int blocking;                    // 0, 1 or CONFIG_UNSET
  int init_timeout_seconds;        // 0 for no limit
  int stall_warning_milliseconds;  // 0 for never
  int call_timeout_milliseconds;   // 0 for no limit
  char host_id[CONFIG_TEXT_BYTES];
  char comm_id[CONFIG_TEXT_BYTES];
  char socket_ifname[CONFIG_TEXT_BYTES];
  int socket_family;     // AF_UNSPEC, AF_INET or AF_INET6
  int debug_level;       // enum debug_level
  int debug_subsystems;  // enum log_subsystem
  char debug_file[CONFIG_PATH_BYTES];
  char conf_file[CONFIG_PATH_BYTES];
  uint64_t test_first_epoch;
  int test_hold_rank;  // or CONFIG_UNSET
  int test_hold_microseconds;
  int test_ring_bytes;  // or CONFIG_UNSET
};

// Reads the settings as they are now, and makes the log and new threads follow them. A bad value
// gets a warning, and the default.
void config_load(struct config *config);
// The same values, with no effect on either and not a word in the log.
void config_load_quietly(struct config *config);

#endif
