// The kernels, for AMD, NVIDIA and CPUs alike.
#include "kernels/bulk.h"
#include "kernels/lines.h"
#include "kernels/turns.h"

namespace {

template <class Element, bool Small>
DEVICE void run_steps(const Rank &self, Roster &roster) {
  const struct plan &plan = self.plan;
  const bool staged = !Small && plan.algorithm == ALGORITHM_STAGED;
  const bool hopes_for_direct = !Small && self.call.reach != REACH_NONE;
  // These have nothing to do in step 0 but to send their headers.
  const uint32_t lead_in = staged || (!Small && plan.tries_direct != 0) ? 1 : 0;
  const uint32_t first_step = self.args.first_step - smaller(self.args.first_step, lead_in);
  const uint32_t end_step = self.args.end_step - lead_in;

  if (block_index() == 0 && self.args.first_step == 0) {
    send_headers<Element>(self);
    if (thread_index() == kThreads - 1) clear_one_idle_pair(self);
  }

  // Where the data does not depend on the headers, block 0 checks them on the side.
  const bool all_listen = staged || hopes_for_direct || plan.operation == OPERATION_SCALED_SUM;
  const int checkers = all_listen || block_count() == 1 ? 0 : 1;
  const Workers workers = {block_index() - checkers, block_count() - checkers};
  if (self.args.end_step > 1 && (all_listen || (block_index() == 0 && self.args.first_step <= 1))) {
    const Consensus consensus = receive_headers(self, roster);
    if ((consensus.facts & kUnheard) != 0) return;
    const bool direct = hopes_for_direct && (consensus.facts & kOutOfReach) == 0;
    if (direct && block_index() == 0 && thread_index() == 0) {
      store_flag(&self.state()->finished_call, self.epoch + 1);
    }
    if (direct || staged) {
      if (block_index() < consensus.blocks) {
        Bulk<Element>(self, roster, consensus, direct).run(first_step, end_step);
      }
      return;
    }
  }
  if (workers.index < 0 || self.broken) return;
  if constexpr (Small) {
    WordsOneShot<Element>(self, workers, roster.scalars).run(first_step, end_step);
  } else {
    Lines<Element>(self, workers, roster.scalars).run(first_step, end_step);
  }
}

// Small sizes have a kernel of their own, which keeps their path short.
template <class Element, bool Small>
DEVICE void all_reduce(const launch_args &args, int call_index) {
  BLOCK_SHARED Roster roster;
  await_previous_kernel();
  const Rank self(args, call_index);
  run_steps<Element, Small>(self, roster);
  self.finish_launch();
}

}  // namespace

#define DEFINE_KERNELS(element)                             \
  KERNEL(partccl_small_##element) {                         \
    all_reduce<Element_##element, true>(args, CALL_INDEX);  \
  }                                                         \
  KERNEL(partccl_general_##element) {                       \
    all_reduce<Element_##element, false>(args, CALL_INDEX); \
  }
FOR_EACH_ELEMENT(DEFINE_KERNELS)

KERNEL(partccl_knock) {
  await_previous_kernel();
  if (thread_index() == 0) knock(Rank(args, CALL_INDEX));
}

#ifdef CPU_KERNEL_TABLE
#include "kernels/images.h"

template <void (*Kernel)(const launch_args &, int)>
static void by_pointer(const launch_args *args, int call_index) {
  Kernel(*args, call_index);
}

#define SMALL_KERNEL(element) by_pointer<partccl_small_##element>,
#define GENERAL_KERNEL(element) by_pointer<partccl_general_##element>,
const cpu_kernel CPU_KERNEL_TABLE[KERNEL_COUNT] = {
    FOR_EACH_ELEMENT(SMALL_KERNEL) FOR_EACH_ELEMENT(GENERAL_KERNEL) by_pointer<partccl_knock>};
#endif
