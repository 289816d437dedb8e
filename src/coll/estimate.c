// A call takes a fixed time for each step, and its traffic at the rate of the memory or the links.
#include "coll/plan.h"

struct costs {
  float step_microseconds;
  float bytes_per_microsecond;  // for all ranks together
};

static struct costs costs_of(const struct shape *shape) {
  const float ranks = (float)shape->rank_count;
  if (shape->on_cpu) return (struct costs){0.3F, 1e4F * ranks};
  const float rate = shape->one_package ? 3.5e6F : 3e5F * ranks;
  return (struct costs){shape->takes_turns ? 70 * ranks : 1.2F, rate};
}

float plan_estimate(const struct shape *shape, const struct schedule *schedule) {
  const struct plan *plan = &schedule->plan;
  const struct costs costs = costs_of(shape);
  const bool is_exchange = schedule->kernel == KERNEL_MESSAGES;
  const uint64_t traffic = is_exchange ? plan->bytes * plan->rank_count : plan_traffic(plan);
  // Scratch is written and read as well.
  const int passes = shape->one_address_space ? 1 : 2;
  const int steps = shape->takes_turns && !is_exchange ? plan->steps : 2;
  return ((float)steps * costs.step_microseconds) +
         ((float)(traffic * passes) / costs.bytes_per_microsecond);
}
