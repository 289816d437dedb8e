#include "api/call_config.h"

#include <string.h>
#include <sys/param.h>

#include "core/error.h"
#include "core/log.h"
#include "core/text.h"

// NCCL 2.31's struct ends here.
enum { OLDEST_BYTES = offsetof(ncclCollConfig_t, launchCompletionEvent) };

static bool excludes_an_nccl_algorithm(struct span factor) {
  static const char *const families[] = {"Ring", "Tree", "CollNet", "NVLS", "PAT", "SymK"};
  if (!span_skip(&factor, "^")) return false;
  factor = span_trim(factor);
  for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
    const struct span start = {factor.chars, MIN(factor.length, strlen(families[i]))};
    if (span_equals_any_case(start, families[i])) return true;
  }
  return false;
}

// A selection is a comma list of alternatives, each made of names joined by +. PartCCL has none of
// NCCL's algorithms, so it meets just the alternatives that only exclude some.
static bool can_meet(struct span selection) {
  if (selection.length == 0) return true;
  while (selection.length > 0) {
    struct span factors = span_trim(span_split(&selection, ','));
    bool met = factors.length > 0;
    while (factors.length > 0) {
      met &= excludes_an_nccl_algorithm(span_trim(span_split(&factors, '+')));
    }
    if (met) return true;
  }
  return false;
}

static ncclResult_t check_selection(const char *selection, int forced) {
  if (forced != 0 && forced != 1) {
    return FAIL(ncclInvalidArgument, "the config's forceAlgSelection is %d, and must be 0 or 1",
                forced);
  }
  if (!selection || can_meet(span_trim(span_of(selection)))) return ncclSuccess;
  if (forced) {
    return FAIL(ncclInvalidArgument,
                "PartCCL has none of NCCL's algorithms, and with forceAlgSelection 0 would choose "
                "its own. It cannot meet the config's algSelection \"%s\"",
                selection);
  }
  INFO(SUBSYS_TUNING, "choosing an algorithm in place of algSelection \"%s\"", selection);
  return ncclSuccess;
}

ncclResult_t call_config_read(const ncclCollConfig_t *given, struct call_config *config) {
  *config = (struct call_config){0};
  if (!given) return ncclSuccess;
  if (given->size < OLDEST_BYTES || given->magic != NCCL_API_MAGIC) {
    return FAIL(ncclInvalidArgument, "the config was not set up with NCCL_COLLCONFIG_INITIALIZER");
  }
  ncclCollConfig_t known = NCCL_COLLCONFIG_INITIALIZER;
  memcpy(&known, given, given->size < sizeof known ? OLDEST_BYTES : sizeof known);

  TRY(check_selection(known.algSelection, known.forceAlgSelection));
  const int policies = NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO;
  const bool sets_policy = known.CTAPolicy != NCCL_CONFIG_UNDEF_INT;
  if (sets_policy && (known.CTAPolicy & ~policies) != 0) {
    return FAIL(ncclInvalidArgument, "the config's CTAPolicy is %d, and must be from 0 to %d",
                known.CTAPolicy, policies);
  }
  // As in NCCL, a bound that makes no sense is passed over.
  const int most = MAX(known.maxCTAs, 0);
  const int fewest = MAX(known.minCTAs, 0);
  *config = (struct call_config){
      .min_blocks = most > 0 ? MIN(fewest, most) : fewest,
      .max_blocks = most,
      .sets_policy = sets_policy,
      .wants_engines = sets_policy && (known.CTAPolicy & NCCL_CTA_POLICY_ZERO) != 0,
      .launch_event = known.launchCompletionEvent};
  return ncclSuccess;
}
