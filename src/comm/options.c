#include "comm/options.h"

#include <string.h>

#include "core/error.h"

#define FIELD(name, since, lowest, highest) \
  {#name, offsetof(ncclConfig_t, name), since, lowest, highest}

// A field counts only if the caller's version has it: before that, its bytes may be padding.
static const struct field {
  const char *name;
  size_t offset;
  unsigned since;
  int lowest;
  int highest;
} fields[] = {
    FIELD(blocking, 21400, 0, 1),
    FIELD(cgaClusterSize, 21700, 0, INT_MAX),
    FIELD(minCTAs, 21700, 1, INT_MAX),
    FIELD(maxCTAs, 21700, 1, INT_MAX),
    FIELD(splitShare, 21800, 0, 1),
    FIELD(collnetEnable, 22700, 0, 1),
    FIELD(CTAPolicy, 22700, 0, NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO),
    FIELD(shrinkShare, 22700, 0, 1),
    FIELD(nvlsCTAs, 22700, 1, INT_MAX),
};

static ncclResult_t read_fields(const ncclConfig_t *given, ncclConfig_t *config) {
  if (given->size < offsetof(ncclConfig_t, blocking) || given->magic != NCCL_API_MAGIC) {
    return FAIL(ncclInvalidArgument, "the config was not set up with NCCL_CONFIG_INITIALIZER");
  }
  for (const struct field *field = fields; field < fields + (sizeof fields / sizeof *fields);
       field++) {
    if (given->version < field->since || given->size < field->offset + sizeof(int)) continue;
    int value = 0;
    memcpy(&value, (const char *)given + field->offset, sizeof value);
    if (value != NCCL_CONFIG_UNDEF_INT && (value < field->lowest || value > field->highest)) {
      return FAIL(ncclInvalidArgument, "the config's %s is %d, and must be from %d to %d",
                  field->name, value, field->lowest, field->highest);
    }
    memcpy((char *)config + field->offset, &value, sizeof value);
  }
  if (config->maxCTAs != NCCL_CONFIG_UNDEF_INT && config->minCTAs > config->maxCTAs) {
    return FAIL(ncclInvalidArgument, "the config's minCTAs, %d, is above its maxCTAs, %d",
                config->minCTAs, config->maxCTAs);
  }
  return ncclSuccess;
}

static int blocks_from(int setting, int field, int otherwise) {
  if (setting == CONFIG_UNSET) setting = field == NCCL_CONFIG_UNDEF_INT ? otherwise : field;
  return setting < MAX_BLOCKS ? setting : MAX_BLOCKS;
}

ncclResult_t options_read(const ncclConfig_t *given, ncclConfig_t *wishes) {
  *wishes = (ncclConfig_t)NCCL_CONFIG_INITIALIZER;
  return given ? read_fields(given, wishes) : ncclSuccess;
}

bool options_block(const ncclConfig_t *wishes, const struct config *config) {
  return (config->blocking == CONFIG_UNSET ? wishes->blocking : config->blocking) != 0;
}

void options_resolve(const ncclConfig_t *wishes, const struct config *config, int rank,
                     struct seat_options *options) {
  const int hold = config->test_hold_rank == rank ? config->test_hold_microseconds : 0;
  int policy = wishes->CTAPolicy == NCCL_CONFIG_UNDEF_INT ? 0 : wishes->CTAPolicy;
  if (config->cta_policy != CONFIG_UNSET) policy = config->cta_policy;
  const bool wants_engines = config->algorithm == ALGO_AUTO && (policy & NCCL_CTA_POLICY_ZERO) != 0;
  *options = (struct seat_options){
      .algorithm = wants_engines ? ALGO_ENGINES : config->algorithm,
      .policy_is_forced = config->cta_policy != CONFIG_UNSET || config->algorithm != ALGO_AUTO,
      .min_blocks = blocks_from(config->min_ctas, wishes->minCTAs, 1),
      .max_blocks = blocks_from(config->max_ctas, wishes->maxCTAs, MAX_BLOCKS),
      .hold_microseconds = hold < UINT16_MAX ? hold : UINT16_MAX,
      .orders_replays = config->graph_mixing,
      .shares_for_graphs = config->graph_register};
}
