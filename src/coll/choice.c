#include "coll/choice.h"

#include <sys/param.h>

#include "core/config.h"

enum {
  MIB = 1 << 20,
  // Engines need a launch for each step, which fewer rounds than this do not make up for.
  ENGINES_ABOVE_BYTES = 8 * MIB,
};

// The sizes up to which each algorithm is the best, and the one from which going direct is.
struct limits {
  uint64_t words;
  uint64_t one_shot;
  uint64_t two_shot;
  uint64_t direct;
};

static struct limits find_limits(const struct shape *shape, const struct heap_layout *layout,
                                 const struct plan *plan) {
  const uint64_t ranks = shape->rank_count;
  const uint64_t words = plan_words_capacity(layout->words, plan);
  const uint64_t one_round = plan_lines_capacity(layout->published_lines);
  // A step costs a turn on the GPU, which dwarfs everything else.
  if (shape->takes_turns) {
    return (struct limits){words, one_round, one_round, one_round + 1};
  }
  // A core polls line by line, which pays only for a few of them.
  if (shape->on_cpu)
    return (struct limits){
        .words = MIN(words, 32), .one_shot = 256, .two_shot = 256, .direct = 257};
  // In a one-shot algorithm every rank reads what every other sent. Up to a few MiB in all, that
  // costs less than a second exchange.
  const uint64_t break_even = UINT64_C(4) * MIB / (ranks * ranks);
  return (struct limits){.words = MIN(words, break_even),
                         .one_shot = MIN(one_round, 2 * break_even),
                         .two_shot = ranks * plan_lines_capacity(layout->scattered_lines),
                         .direct = break_even};
}

// Only collectives with owners have lines, or words in several rounds.
static struct choice choose_without_owners(const struct shape *shape, uint64_t most_words,
                                           const struct plan *plan) {
  const bool in_words = (shape->protocols & PROTO_LL) && shape->algorithm != ALGO_TWO_SHOT &&
                        plan->bytes <= most_words;
  if (in_words) return (struct choice){ALGORITHM_WORDS, false};
  return (struct choice){ALGORITHM_STAGED,
                         shape->algorithm != ALGO_ONE_SHOT && shape->algorithm != ALGO_TWO_SHOT};
}

static bool uses_engines(const struct shape *shape, const struct plan *plan) {
  // Moves come here with that algorithm only if their own config asks for kernels.
  if (shape->algorithm == ALGO_ENGINES)
    return shape->engines != ENGINES_UNUSED && !ONLY_MOVES(*plan);
  return shape->algorithm == ALGO_AUTO && shape->engines == ENGINES_QUEUED && !shape->one_package &&
         (shape->protocols & PROTO_SIMPLE) &&
         plan_buffer_bytes(plan, SEND_SLICED | RECV_SLICED) > ENGINES_ABOVE_BYTES;
}

// The stage has room for it only where it is wanted.
static bool publishes_whole(const struct shape *shape, const struct scratch *scratch,
                            const struct limits *limits, const struct plan *plan) {
  const bool fits = plan_buffer_bytes(plan, SEND_SLICED) <= scratch->stage_layout.whole.stride;
  const bool has_lines = HAS_OWNERS(*plan) && (shape->protocols & PROTO_LL128);
  const bool is_flagged =
      ((shape->protocols & PROTO_LL) && plan->bytes <= limits->words) ||
      (has_lines && (shape->algorithm == ALGO_ONE_SHOT || plan->bytes <= limits->one_shot));
  return fits && (shape->protocols & PROTO_SIMPLE) && !is_flagged;
}

struct choice choose_algorithm(const struct shape *shape, const struct scratch *scratch,
                               const struct plan *plan) {
  if (shape->rank_count == 1 || shape->algorithm == ALGO_DIRECT) {
    return (struct choice){ALGORITHM_STAGED, true};
  }
  if (shape->algorithm == ALGO_STAGED) return (struct choice){ALGORITHM_STAGED, false};
  if (uses_engines(shape, plan)) return (struct choice){ALGORITHM_ENGINES, false};
  const struct limits limits = find_limits(shape, &scratch->layout, plan);
  if (publishes_whole(shape, scratch, &limits, plan))
    return (struct choice){ALGORITHM_WHOLE, false};
  if (!HAS_OWNERS(*plan)) return choose_without_owners(shape, limits.words, plan);
  if (shape->algorithm == ALGO_TWO_SHOT) return (struct choice){ALGORITHM_LINES_TWO_SHOT, false};

  const uint64_t bytes = plan->bytes;
  const bool one_shot = shape->algorithm == ALGO_ONE_SHOT;
  const bool words = shape->protocols & PROTO_LL;
  const bool simple = (shape->protocols & PROTO_SIMPLE) && !one_shot;
  const bool lines = (shape->protocols & PROTO_LL128) && (shape->one_package || !(words || simple));
  const bool direct = simple && (bytes >= limits.direct || !lines);
  if ((words && bytes <= limits.words) || (!lines && !simple)) {
    return (struct choice){ALGORITHM_WORDS, false};
  }
  if (simple && (!lines || bytes > limits.two_shot || (direct && shape->one_address_space))) {
    return (struct choice){ALGORITHM_STAGED, true};
  }
  return (struct choice){
      one_shot || bytes <= limits.one_shot ? ALGORITHM_LINES_ONE_SHOT : ALGORITHM_LINES_TWO_SHOT,
      direct};
}
