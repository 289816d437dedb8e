// Puts a size-dependent stride back into the planner.
#include "coll/plan.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
void __real_plan_collective(const struct shape *shape, const struct scratch *scratch,
                            const struct request *request, struct schedule *schedule);

void __wrap_plan_collective(const struct shape *shape, const struct scratch *scratch,
                            const struct request *request, struct schedule *schedule) {
  __real_plan_collective(shape, scratch, request, schedule);
  const uint32_t just_enough = ((schedule->plan.slot_bytes / 3 * 4) + 1023) / 1024 * 1024;
  schedule->layout.scattered_lines.stride = just_enough;
  schedule->layout.published_lines.stride = just_enough;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
