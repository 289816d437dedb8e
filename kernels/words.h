// LL: every 8-byte word is half data and half flag, which any link delivers whole.
#ifndef PARTCCL_KERNELS_WORDS_H
#define PARTCCL_KERNELS_WORDS_H

#include "kernels/reduce.h"
#include "kernels/user_memory.h"
#include "kernels/wait.h"

namespace {

constexpr uint32_t kPairPayload = 8;

DEVICE WordPair with_flag(uint64_t payload, uint32_t flag) {
  const uint64_t top = uint64_t{flag} << 32;
  return {top | static_cast<uint32_t>(payload), top | (payload >> 32)};
}

// 0 if both words carry the flag.
DEVICE uint32_t flag_difference(WordPair pair, uint32_t flag) {
  return (static_cast<uint32_t>(pair.low >> 32) ^ flag) |
         (static_cast<uint32_t>(pair.high >> 32) ^ flag);
}

DEVICE uint64_t payload_of(WordPair pair) {
  return static_cast<uint32_t>(pair.low) | (pair.high << 32);
}

// The 32-bit flag repeats after 2^30 calls. So each call clears a pair in a bank of each region,
// and none grows that old. Once all headers are in, nobody reads those banks.
DEVICE void clear_idle_pairs(const Rank &self) {
  const auto clear = [&](slots region, uint32_t banks, uint32_t bytes_in_use) {
    const uint32_t pairs = region.stride / sizeof(WordPair);
    const uint32_t pair = static_cast<uint32_t>(self.epoch / banks) & (pairs - 1);
    ROLLED
    for (int reader = 0; reader < self.audience() && pair * kPairPayload >= bytes_in_use;
         reader++) {
      char *slot = self.slot(self.heap_of(reader), region, banks / 2, self.call.rank, banks - 1);
      store_words(slot + (pair * sizeof(WordPair)), {0, 0});
    }
  };
  const bool uses_both_banks = self.plan.algorithm == ALGORITHM_WORDS && self.plan.rounds > 1;
  clear(self.layout.brief_words, BRIEF_BANKS, 0);
  clear(self.layout.words, BANKS, uses_both_banks ? self.plan.slot_bytes : 0);
}

using Payload = Pack<kPairPayload>;

DEVICE uint32_t pairs_in_slice(const plan &plan) {
  return plan.slot_bytes / kPairPayload;
}

DEVICE Share<uint32_t> pairs_of(Workers workers, uint32_t pairs) {
  return {static_cast<uint32_t>((workers.index * kThreads) + thread_index()),
          static_cast<uint32_t>(workers.count * kThreads), pairs};
}

// A slot holds all slices of a rank's input, each in whole pairs.
DEVICE Share<uint32_t> posted_pairs(const plan &plan, const rank_call &call, Workers workers) {
  const uint32_t slices = has_flow(plan, SEND_SLICED) ? plan.rank_count : 1;
  return pairs_of(workers, is_source(plan, call.rank) ? slices * pairs_in_slice(plan) : 0);
}

DEVICE uint32_t slice_of_pair(const plan &plan, uint32_t pair) {
  return has_flow(plan, SEND_SLICED) ? pair / pairs_in_slice(plan) : 0;
}

DEVICE uint64_t offset_of_pair(const plan &plan, uint32_t round, uint32_t pair) {
  return (uint64_t{round} * plan.slot_bytes) + (pair * kPairPayload);
}

template <class Element>
DEVICE Payload read_payload(const plan &plan, const rank_call &call, uint32_t round,
                            uint32_t pair) {
  const uint32_t slice = slice_of_pair(plan, pair);
  const uint64_t at = offset_of_pair(plan, round, pair - (slice * pairs_in_slice(plan)));
  return load_user<typename Element::Bits, kPairPayload>(
      call.send + (slice * plan.bytes) + at, bytes_before(plan.bytes, at, kPairPayload));
}

// This thread's first of round 0.
template <class Element>
DEVICE Payload read_first_payload(const plan &plan, const rank_call &call, Workers workers) {
  const Share<uint32_t> pairs = posted_pairs(plan, call, workers);
  if (has_flow(plan, FROM_ROOT | SEND_SLICED) && pairs.first >= pairs.end) return {};
  return read_payload<Element>(plan, call, 0, pairs.first);
}

// Only where there are owners does every rank hear from every other, and may take several rounds.
template <class Element>
class WordsOneShot {
  using Bits = typename Element::Bits;

 public:
  DEVICE WordsOneShot(const Rank &self, Workers workers, const uint64_t *scalars)
      : self_(self), scalars_(scalars), workers_(workers) {}

  // Step s takes round s - 1 and publishes round s.
  DEVICE void run(Steps steps, Payload first_payload) const {
    const Share<uint32_t> pairs = posted_pairs(self_.plan, self_.call, workers_);
    // Most calls have one pair a thread, which goes out before anything else is worked out.
    if (steps.has(0) && pairs.first < pairs.end) post(0, pairs.first, first_payload);
    const int rounds = smaller(steps.end, static_cast<int>(self_.plan.rounds));
    ROLLED
    for (int round = steps.first > 0 ? steps.first - 1 : 0; round < rounds; round++) {
      if (steps.has(round)) publish(round, round == 0 ? 1 : 0);
      if (steps.has(round + 1) && !take(round)) return;
    }
  }

  DEVICE void publish(uint32_t round, uint32_t pairs_done) const {
    const Share<uint32_t> pairs = posted_pairs(self_.plan, self_.call, workers_);
    ROLLED
    for (uint32_t pair = pairs.first + (pairs_done * pairs.stride); pair < pairs.end;
         pair += pairs.stride) {
      post(round, pair, read_payload<Element>(self_.plan, self_.call, round, pair));
    }
  }

  DEVICE bool take(uint32_t round) const {
    self_.hold_if_asked();
    if (self_.may_skip_results()) return true;
    const uint32_t own_slice = has_flow(self_.plan, SEND_SLICED) ? self_.call.rank : 0;
    const char *slots = slot(self_.published(), round, 0) +
                        (own_slice * pairs_in_slice(self_.plan) * sizeof(WordPair));
    if constexpr (kIsMoved<Element>) {
      return collect(slots);
    } else {
      return reduce(slots, round);
    }
  }

 private:
  DEVICE char *slot(char *heap, uint32_t round, int source) const {
    return self_.slot(heap, self_.plan.words, round, source, self_.plan.word_bank_mask);
  }

  DEVICE void post(uint32_t round, uint32_t pair, Payload payload) const {
    const struct plan &plan = self_.plan;
    const WordPair words = with_flag(bit_cast<uint64_t>(payload), self_.flag<uint32_t>(round));
    const auto store = [&](int reader) {
      store_words(slot(self_.heap_of(reader), round, self_.call.rank) + (pair * sizeof(WordPair)),
                  words);
    };
    if (self_.audience() > 1 && has_flow(plan, SEND_SLICED)) {
      store(static_cast<int>(slice_of_pair(plan, pair)));
      return;
    }
    ROLLED
    for (int reader = 0; reader < self_.audience(); reader++) store(reader);
  }

  DEVICE void write_output(uint64_t start, uint64_t at, Payload payload) const {
    store_user<Bits>(self_.call.recv + start + at, bytes_before(self_.plan.bytes, at, kPairPayload),
                     payload);
  }

  DEVICE bool collect(const char *slots) const {
    const struct plan &plan = self_.plan;
    const uint32_t in_slice = pairs_in_slice(plan);
    const bool from_root = has_flow(plan, FROM_ROOT);
    const Share<uint32_t> pairs = pairs_of(workers_, (from_root ? 1 : plan.rank_count) * in_slice);
    const auto flag = self_.flag<uint32_t>(0);
    bool heard = true;
    struct Polled {
      WordPair words;
      uint32_t slice;
    };
    const auto source_of = [&](uint32_t slice) { return from_root ? plan.root : slice; };
    const auto poll = [&](uint32_t pair, uint32_t slice) {
      return load_words(slots + (source_of(slice) * plan.words.stride) +
                        ((pair - (slice * in_slice)) * sizeof(WordPair)));
    };
    transfer<(kLoadsInFlight + 1) / 2>(
        pairs, [&](uint32_t pair) { return Polled{poll(pair, pair / in_slice), pair / in_slice}; },
        [&](uint32_t pair, Polled got) {
          const auto arrived = [&] { return flag_difference(got.words, flag) == 0; };
          heard = heard && (arrived() || await(self_, source_of(got.slice), [&] {
                              got.words = poll(pair, got.slice);
                              return arrived();
                            }));
          if (!heard) return;
          write_output(got.slice * plan.bytes, (pair - (got.slice * in_slice)) * kPairPayload,
                       bit_cast<Payload>(payload_of(got.words)));
        });
    return heard;
  }

  DEVICE bool reduce(const char *slots, uint32_t round) const {
    const Share<uint32_t> pairs = pairs_of(workers_, pairs_in_slice(self_.plan));
    Accumulator<Element, kPairPayload> sum(self_.plan, scalars_);
    ROLLED
    for (uint32_t pair = pairs.first; pair < pairs.end; pair += pairs.stride) {
      sum.reset();
      ROLLED
      for (int base = 0; base < self_.plan.rank_count; base += kLoadsInFlight) {
        Payload payloads[kLoadsInFlight] = {};
        if (!receive(slots + (pair * sizeof(WordPair)), base, round, payloads)) return false;
        sum.template add<kLoadsInFlight>(payloads, base);
      }
      if (is_target(self_.plan, self_.call.rank))
        write_output(0, offset_of_pair(self_.plan, round, pair), sum.result());
    }
    return true;
  }

  // Loads the pairs of several ranks before it tests any.
  DEVICE bool receive(const char *pair_of_first_rank, int base, uint32_t round,
                      Payload (&payloads)[kLoadsInFlight]) const {
    const int count = self_.plan.rank_count - base;
    const uint32_t stride = self_.plan.words.stride;
    const auto flag = self_.flag<uint32_t>(round);
    const char *first = pair_of_first_rank + (base * stride);
    const auto absentee = [&] {
      ROLLED
      for (int i = 0; i < smaller(count, kLoadsInFlight); i++) {
        if (flag_difference(load_words(first + (i * stride)), flag) != 0) return base + i;
      }
      return kNobody;
    };
    return await_ranks(self_, absentee, [&] {
      WordPair words[kLoadsInFlight];
      const int present = anew_unless_known(count);
      const uint32_t apart = anew(stride);
      UNROLLED
      for (int i = 0; i < kLoadsInFlight; i++) {
        words[i] = i == 0 || i < present ? load_words(first + (i * apart)) : with_flag(0, flag);
      }
      uint32_t difference = 0;
      UNROLLED
      for (int i = 0; i < kLoadsInFlight; i++) {
        difference |= flag_difference(words[i], flag);
        payloads[i] = bit_cast<Payload>(payload_of(words[i]));
      }
      return difference == 0;
    });
  }

  const Rank &self_;
  const uint64_t *scalars_;
  Workers workers_;
};

}  // namespace

#endif
