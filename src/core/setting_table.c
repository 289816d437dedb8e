#include <limits.h>
#include <sys/socket.h>

#include "core/log.h"
#include "core/setting.h"
#include "nccl.h"

#define FIELD(member) \
  .field_offset = offsetof(struct config, member), .field_bytes = sizeof((struct config *)0)->member

enum { MAX_BLOCKS = 65535 };

static const struct setting_choice backends[] = {
    {"auto", BACKEND_AUTO}, {"hip", BACKEND_HIP}, {"cuda", BACKEND_CUDA}, {"cpu", BACKEND_CPU}, {0},
};

static const struct setting_choice algorithms[] = {
    {"auto", ALGO_AUTO},
    {"oneshot", ALGO_ONE_SHOT},
    {"twoshot", ALGO_TWO_SHOT},
    {"direct", ALGO_DIRECT},
    {"staged", ALGO_STAGED},
    {"engines", ALGO_ENGINES},
    {0},
};

static const struct setting_choice protocols[] = {
    {"LL", PROTO_LL}, {"LL128", PROTO_LL128}, {"Simple", PROTO_SIMPLE}, {0}};

static const struct setting_choice policies[] = {{"DEFAULT", NCCL_CTA_POLICY_DEFAULT},
                                                 {"EFFICIENCY", NCCL_CTA_POLICY_EFFICIENCY},
                                                 {"ZERO", NCCL_CTA_POLICY_ZERO},
                                                 {0}};

static const struct setting_choice families[] = {
    {"AF_UNSPEC", AF_UNSPEC}, {"AF_INET", AF_INET}, {"AF_INET6", AF_INET6}, {0}};

static const struct setting_choice levels[] = {
    {"NONE", DEBUG_NONE},  {"VERSION", DEBUG_VERSION}, {"WARN", DEBUG_WARN},
    {"ERROR", DEBUG_WARN}, {"ATTN", DEBUG_WARN},       {"INFO", DEBUG_INFO},
    {"ABORT", DEBUG_INFO}, {"TRACE", DEBUG_INFO},      {0},
};

// Those with no bit are NCCL's and RCCL's, and have no lines here.
static const struct setting_choice subsystems[] = {
    {"INIT", SUBSYS_INIT},
    {"COLL", SUBSYS_COLL},
    {"TUNING", SUBSYS_TUNING},
    {"ENV", SUBSYS_ENV},
    {"ALLOC", SUBSYS_ALLOC},
    {"BOOTSTRAP", SUBSYS_BOOTSTRAP},
    {"REG", SUBSYS_REG},
    {"ALL", INT_MAX},
    {"P2P", 0},
    {"SHM", 0},
    {"NET", 0},
    {"GRAPH", 0},
    {"CALL", 0},
    {"PROXY", 0},
    {"NVLS", 0},
    {"PROFILE", 0},
    {"RAS", 0},
    {"DESTROY", 0},
    {"ALLOC_HOST", 0},
    {"VERBS", 0},
    {0},
};

const struct setting settings[] = {
    {.name = "PARTCCL_BACKEND",
     .type = SETTING_CHOICE,
     .default_value = "auto",
     .choices = backends,
     FIELD(backend),
     .help = "The back end. `auto` follows the GPU runtime that the program uses, and picks the "
             "CPU only where there is no GPU."},
    {.name = "PARTCCL_ALGO",
     .type = SETTING_CHOICE,
     .default_value = "auto",
     .choices = algorithms,
     FIELD(algorithm),
     .help = "Forces an algorithm, and wins over `NCCL_PROTO`. `oneshot` uses LL, LL128 or the "
             "stage, as the call and `NCCL_PROTO` allow; `twoshot` uses LL128; `direct` needs "
             "buffers that peers can reach; `engines` moves the data with copy engines. A call "
             "that cannot have its algorithm is `staged`. Must be equal on all ranks."},
    {.name = "NCCL_PROTO",
     .type = SETTING_PROTOCOLS,
     .default_value = "LL,LL128,Simple",
     .choices = protocols,
     FIELD(protocols),
     .help = "The protocols to choose from. Simple stands for the direct and staged algorithms. "
             "Must be equal on all ranks."},
    {.name = "NCCL_MULTI_RANK_GPU_ENABLE",
     .type = SETTING_FLAG,
     .default_value = "0",
     FIELD(multi_rank_gpu),
     .help = "1 admits several ranks on one partition."},
    {.name = "NCCL_MIN_CTAS",
     .older_name = "NCCL_MIN_NCHANNELS",
     .type = SETTING_INTEGER,
     .minimum = 0,
     .maximum = MAX_BLOCKS,
     FIELD(min_ctas),
     .help =
         "The fewest thread blocks for a call. A call never takes more than fit its partition."},
    {.name = "NCCL_MAX_CTAS",
     .older_name = "NCCL_MAX_NCHANNELS",
     .type = SETTING_INTEGER,
     .minimum = 1,
     .maximum = MAX_BLOCKS,
     FIELD(max_ctas),
     .help = "The most thread blocks for a call. Wins over a higher `NCCL_MIN_CTAS`."},
    {.name = "NCCL_CTA_POLICY",
     .type = SETTING_INTEGER,
     .minimum = 0,
     .maximum = 3,
     .choices = policies,
     FIELD(cta_policy),
     .help = "2 or 3 acts as `PARTCCL_ALGO=engines`, unless that names another algorithm. Wins "
             "over the config's `CTAPolicy`."},
    {.name = "NCCL_GIN_MLOPART",
     .type = SETTING_INTEGER,
     .minimum = 0,
     .maximum = 1,
     FIELD(gin_on_partitions),
     .help = "Whether ranks on partitions get one-sided calls: unset, on one host only; 1, always; "
             "0, never."},
    {.name = "NCCL_GIN_TYPE",
     .type = SETTING_INTEGER,
     .default_value = "-1",
     .minimum = INT_MIN,
     .maximum = INT_MAX,
     FIELD(gin_type),
     .help = "What carries one-sided calls: -1 automatic, 7 SDMA queues, 2 a helper thread, 0 "
             "nothing. Other values make init fail. Must be equal on all ranks."},
    {.name = "PARTCCL_SDMA_DOORBELL_RULE",
     .type = SETTING_FLAG,
     .default_value = "1",
     FIELD(doorbell_rule),
     .help = "0 lets kernels ring every SDMA doorbell, also those that older drivers misroute."},
    {.name = "PARTCCL_ENGINE_TIMEOUT_MS",
     .type = SETTING_INTEGER,
     .default_value = "10000",
     .minimum = 1,
     .maximum = INT_MAX,
     FIELD(engine_timeout_milliseconds),
     .help = "Milliseconds for which a copy queue may make no progress before that is an error."},
    {.name = "HSA_OVERRIDE_CPU_AFFINITY_DEBUG",
     .type = SETTING_FLAG,
     .default_value = "1",
     FIELD(widens_affinity),
     .help = "0 gives helper threads their creator's CPUs, rather than those of its NUMA nodes."},
    {.name = "NCCL_GRAPH_MIXING_SUPPORT",
     .type = SETTING_FLAG,
     .default_value = "1",
     FIELD(graph_mixing),
     .help = "0 drops the ordering of graph replays against the communicator's calls on other "
             "streams."},
    {.name = "NCCL_GRAPH_REGISTER",
     .type = SETTING_FLAG,
     .default_value = "1",
     FIELD(graph_register),
     .help =
         "0 keeps the buffers of captured calls from being shared with other processes unasked."},
    {.name = "NCCL_LOCAL_REGISTER",
     .type = SETTING_FLAG,
     .default_value = "1",
     FIELD(local_register),
     .help = "0 makes `ncclCommRegister` do nothing."},
    {.name = "NCCL_COMM_BLOCKING",
     .type = SETTING_INTEGER,
     .minimum = 0,
     .maximum = 1,
     FIELD(blocking),
     .help = "0 makes communicators non-blocking, and 1 blocking. Wins over the config's "
             "`blocking`."},
    {.name = "PARTCCL_INIT_TIMEOUT",
     .type = SETTING_INTEGER,
     .default_value = "600",
     .minimum = 0,
     .maximum = INT_MAX,
     FIELD(init_timeout_seconds),
     .help = "Seconds that init waits for the other ranks, and that an unused unique id stays "
             "valid. 0 sets no limit."},
    {.name = "PARTCCL_STALL_WARNING_MS",
     .type = SETTING_INTEGER,
     .default_value = "60000",
     .minimum = 0,
     .maximum = INT_MAX,
     FIELD(stall_warning_milliseconds),
     .help = "Milliseconds that an init or a call waits for other ranks before one warning names "
             "them. 0 never warns."},
    {.name = "PARTCCL_CALL_TIMEOUT_MS",
     .type = SETTING_INTEGER,
     .default_value = "0",
     .minimum = 0,
     .maximum = INT_MAX,
     FIELD(call_timeout_milliseconds),
     .help = "Milliseconds that a call waits for other ranks before the communicator fails on all "
             "of them with ncclTimeout. 0 sets no limit."},
    {.name = "NCCL_HOSTID",
     .type = SETTING_TEXT,
     FIELD(host_id),
     .help = "Replaces the identity of this host. Ranks with different values count as being on "
             "different hosts."},
    {.name = "NCCL_COMM_ID",
     .type = SETTING_TEXT,
     FIELD(comm_id),
     .help = "`host:port` or `[IPv6]:port` on which rank 0 listens. Every rank can then call "
             "`ncclGetUniqueId` itself, and the id holds no secret."},
    {.name = "NCCL_SOCKET_IFNAME",
     .type = SETTING_TEXT,
     FIELD(socket_ifname),
     .help = "The interface on which ranks find each other: a comma list of name prefixes. A "
             "leading `^` excludes them; `=` or `^=` asks for whole names."},
    {.name = "NCCL_SOCKET_FAMILY",
     .type = SETTING_CHOICE,
     .default_value = "AF_UNSPEC",
     .choices = families,
     FIELD(socket_family),
     .help = "Keeps to IPv4 or IPv6."},
    {.name = "NCCL_DEBUG",
     .type = SETTING_CHOICE,
     .choices = levels,
     FIELD(debug_level),
     .help = "How much is logged. While it is unset, warnings go to standard error."},
    {.name = "NCCL_DEBUG_SUBSYS",
     .type = SETTING_SET,
     .default_value = "INIT,BOOTSTRAP,ENV",
     .choices = subsystems,
     FIELD(debug_subsystems),
     .help = "Which INFO lines are logged. The names after ALL are accepted, and have no lines."},
    {.name = "NCCL_DEBUG_FILE",
     .type = SETTING_TEXT,
     FIELD(debug_file),
     .help = "The log's file from level WARN up, in place of standard output. `%h` stands for the "
             "host and `%p` for the process id."},
    {.name = "NCCL_CONF_FILE",
     .type = SETTING_TEXT,
     FIELD(conf_file),
     .help = "The conf file to read in place of the one in the home directory. Counts only in the "
             "environment."},
    {.name = "PARTCCL_TEST_FIRST_EPOCH",
     .type = SETTING_COUNTER,
     .default_value = "0",
     FIELD(test_first_epoch),
     .help = "For tests: where the protocols' counters start."},
    {.name = "PARTCCL_TEST_HOLD_RANK",
     .type = SETTING_INTEGER,
     .minimum = 0,
     .maximum = INT_MAX,
     FIELD(test_hold_rank),
     .help = "For tests: this rank is held up in the middle of its reads, and its last warp before "
             "its stores."},
    {.name = "PARTCCL_TEST_HOLD_US",
     .type = SETTING_INTEGER,
     .default_value = "0",
     .minimum = 0,
     .maximum = INT_MAX,
     FIELD(test_hold_microseconds),
     .help = "For tests: microseconds for which that rank is held up."},
    {.name = "PARTCCL_TEST_RING_BYTES",
     .type = SETTING_INTEGER,
     .minimum = 4096,
     .maximum = 1 << 20,
     FIELD(test_ring_bytes),
     .help = "For tests: the size of a copy queue's ring, rounded down to a power of two."},
};

const size_t setting_count = sizeof settings / sizeof settings[0];

_Static_assert(sizeof settings / sizeof settings[0] <= SETTINGS_MAX, "raise SETTINGS_MAX");
