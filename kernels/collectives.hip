// The kernels, for AMD, NVIDIA and CPUs alike.
#include "kernels/combine.h"
#include "kernels/direct.h"
#include "kernels/flags.h"
#include "kernels/fused.h"
#include "kernels/lines.h"
#include "kernels/messages.h"
#include "kernels/overlap.h"
#include "kernels/shipments.h"
#include "kernels/staged.h"
#include "kernels/turns.h"
#include "kernels/whole.h"

namespace {

template <class Element>
DEVICE void run_through_stage(const Rank &self, Roster &roster, Consensus consensus, Steps steps) {
  if constexpr (!kIsInUsualCall<Element>) {
    if (anew(self.plan.algorithm) == ALGORITHM_WHOLE) {
      // It has work in the headers' step too.
      Whole<Element>(self, roster).run({self.head.first_step, self.head.end_step});
      return;
    }
  }
  // A broken rank hears no headers, and so does not come here. Saying so saves registers.
  const Rank unbroken(self.head, self.call, self.epoch, false);
  Staged<Element>(unbroken, roster, consensus).run(steps);
}

template <kernel_family Family, class Element>
DEVICE void run_collective(const launch_head &head, const launch_args &args, int call_index,
                           Roster &roster) {
  const struct plan &plan = head.plan;
  const rank_call &call = args.calls[anew(call_index)];
  const bool hopes_for_direct = Family != FAMILY_words && call.reach != REACH_NONE;
  const bool all_listen =
      Family == FAMILY_bulk || hopes_for_direct || plan.operation == OPERATION_SCALED_SUM;
  // Where the data does not depend on the headers, block 0 does nothing but check them.
  const int checkers = all_listen || block_count() == 1 ? 0 : 1;
  const Workers workers = {block_index() - checkers, block_count() - checkers};
  // These have nothing to do in step 0 but to send their headers.
  const int lead_in = Family == FAMILY_bulk || (Family == FAMILY_lines && plan.tries_direct != 0);
  const Steps steps = {head.first_step - lead_in, head.end_step - lead_in};

  announce_start(head, call);
  await_previous_kernel();
  // Under way together with the rank's state, rather than after it.
  Payload first_payload = {};
  if (Family == FAMILY_words && workers.index >= 0) {
    first_payload = read_first_payload<Element>(plan, call, workers);
  }
  const Rank self(head, call);
  // Blocks that wait for a long call to end are placed unevenly, which costs more than it saves.
  if constexpr (kLaunchesOverlap && kIsInUsualCall<Element>) {
    // The warp that looks must have no headers to send, as a peer's usher may be waiting for them.
    if (plan.streaming == 0 && plan.rank_count <= kLanes) admit_once_all_have_started(self);
  }

  prepare_for_direct<Family>(self, roster);
  Consensus consensus = {kOutOfReach, 0};
  if (all_listen || block_index() == 0) {
    consensus = exchange_headers<Element>(
        self, args.views, facts_of(plan, call, Family != FAMILY_words), all_listen, roster);
  }
  if ((consensus.facts & kUnheard) != 0) {
    withdraw_offer<Family>(self);
  } else if (workers.index < 0) {
    // No data for this block.
  } else if (hopes_for_direct && (consensus.facts & kOutOfReach) == 0) {
    if constexpr (Family != FAMILY_words) Direct<Element>(self, roster, consensus).run(steps);
  } else if constexpr (Family == FAMILY_words) {
    WordsOneShot<Element>(self, workers, roster.scalars).run(steps, first_payload);
  } else if constexpr (Family == FAMILY_lines) {
    forgo_direct(self);
    Lines<Element>(self, workers, roster.scalars).run(steps);
  } else {
    forgo_direct(self);
    run_through_stage<Element>(self, roster, consensus, steps);
  }
  self.finish_launch();
}

// Copies for a known number of ranks serve AllReduce, and where there are registers for it, Reduce.
template <kernel_family Family>
constexpr int kUnrolledFlows = Family != FAMILY_words && kPartitionsShareMemory ? TO_ROOT : 0;

// A small call's time goes on instructions, not on memory. So the usual calls get copies of the
// code in which what is known of them is constant. `Ranks` is 0 for any number and any collective.
template <kernel_family Family, int Ranks>
DEVICE launch_head as_usual(launch_head head) {
  head.is_usual = true;
  head.first_step = 0;
  head.end_step = INT32_MAX;
  head.plan.operation = OPERATION_SUM;
  if (kPartitionsShareMemory) head.plan.one_memory = 1;
  if (Ranks != 0) {
    head.plan.rank_count = Ranks;
    head.plan.collective &= kUnrolledFlows<Family>;
  }
  if (Family == FAMILY_words) head.plan.algorithm = ALGORITHM_WORDS;
  if (Family == FAMILY_bulk) {
    head.plan.algorithm = ALGORITHM_STAGED;
    head.plan.lag = 1;
  } else {
    head.plan.rounds = 1;
    head.plan.bytes = static_cast<uint32_t>(head.plan.bytes);
  }
  return head;
}

template <kernel_family Family, class Element>
DEVICE void dispatch(const launch_args &args, int call_index) {
  BLOCK_SHARED Roster roster;
  const launch_head &head = args.head;
  if constexpr (kLanes > 1 && kIsUsualElement<Element>) {
    if (LIKELY(head.is_usual && (!kPartitionsShareMemory || head.plan.one_memory != 0))) {
      using Usual = InUsualCall<Element>;
      const auto run = [&](const launch_head &usual) INLINED {
        run_collective<Family, Usual>(usual, args, call_index, roster);
      };
      const int known_ranks =
          !kIsMoved<Element> && (head.plan.collective & ~kUnrolledFlows<Family>) == 0
              ? head.plan.rank_count
              : 0;
      if (known_ranks == 2) {
        run(as_usual<Family, 2>(argument_anew(args).head));
      } else if (known_ranks == 8) {
        run(as_usual<Family, 8>(argument_anew(args).head));
      } else {
        run(as_usual<Family, 0>(argument_anew(args).head));
      }
      return;
    }
  }
  run_collective<Family, Element>(argument_anew(args).head, args, call_index, roster);
}

}  // namespace

#define DEFINE_KERNEL(family, element)                              \
  KERNEL(partccl_##family##_##element) {                            \
    dispatch<FAMILY_##family, Element_##element>(args, CALL_INDEX); \
  }
FOR_EACH_KERNEL(DEFINE_KERNEL)

KERNEL(partccl_move_words) {
  dispatch<FAMILY_words, Moved>(args, CALL_INDEX);
}

KERNEL(partccl_move_bulk) {
  dispatch<FAMILY_bulk, Moved>(args, CALL_INDEX);
}

KERNEL(partccl_usher) {
  await_previous_kernel();
  usher(Rank(args.head, args.calls[CALL_INDEX]));
}

KERNEL(partccl_fused) {
  Fused(args, CALL_INDEX).run();
}

KERNEL(partccl_combine) {
  if (CALL_INDEX != 0) return;
  await_previous_kernel();
  with_element(args.head.plan.element, [&](auto element) {
    combine<decltype(element)>(argument_anew(args).head.plan, argument_anew(args).combination);
  });
}

KERNEL(partccl_messages) {
  if (CALL_INDEX == 0) run_exchange(args);
}

KERNEL(partccl_close_gate) {
  if (CALL_INDEX == 0) close_message_gate(args);
}

KERNEL(partccl_knock) {
  await_previous_kernel();
  const Rank self(args.head, args.calls[CALL_INDEX]);
  if (args.head.first_step == 1) show_history(self.state(), self.call.rank);
  if (thread_index() == 0) knock(self);
}

KERNEL(partccl_ship) {
  ship(args.shipment, CALL_INDEX);
  sign(args.shipment.receipt);
}

KERNEL(partccl_await_signals) {
  if (CALL_INDEX != 0) return;
  await_signals(Rank(args.head, args.signals.call), args.signals);
  sign(args.signals.receipt);
}

KERNEL(partccl_flags) {
  if (CALL_INDEX == 0 && thread_index() == 0) run_flag_operations(args.flags);
}

#ifdef CPU_KERNEL_TABLE
#include "kernels/images.h"

template <void (*Kernel)(const launch_args &, int)>
static void by_pointer(const launch_args *args, int call_index) {
  Kernel(*args, call_index);
}

#define TABLE_ENTRY(family, element) by_pointer<partccl_##family##_##element>,
#define PLAIN_TABLE_ENTRY(name) by_pointer<partccl_##name>,
const cpu_kernel CPU_KERNEL_TABLE[KERNEL_COUNT] = {FOR_EACH_KERNEL(TABLE_ENTRY)
                                                       FOR_EACH_PLAIN_KERNEL(PLAIN_TABLE_ENTRY)};
#endif
