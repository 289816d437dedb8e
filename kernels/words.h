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

DEVICE void publish_pair(const Rank &self, uint32_t round, uint32_t pair, WordPair words) {
  ROLLED
  for (int reader = 0; reader < self.audience(); reader++) {
    char *slot = self.slot(self.heap_of(reader), self.layout.words, round, self.call.rank);
    store_words(slot + (pair * sizeof(WordPair)), words);
  }
}

// The 32-bit flag repeats after 2^30 calls. Each call clears one pair that it does not use, so
// that none grows that old.
DEVICE void clear_one_idle_pair(const Rank &self) {
  const uint32_t pairs = self.layout.words.stride / sizeof(WordPair);
  const uint32_t pair = static_cast<uint32_t>(self.epoch / BANKS) & (pairs - 1);
  if (self.plan.algorithm != ALGORITHM_WORDS || pair * kPairPayload >= self.plan.slot_bytes) {
    publish_pair(self, 0, pair, {0, 0});
  }
}

using Payload = Pack<kPairPayload>;

DEVICE Share<uint32_t> pairs_of(const plan &plan, Workers workers) {
  return {static_cast<uint32_t>((workers.index * kThreads) + thread_index()),
          static_cast<uint32_t>(workers.count * kThreads), plan.slot_bytes / kPairPayload};
}

DEVICE uint64_t offset_of_pair(const plan &plan, uint32_t round, uint32_t pair) {
  return (uint64_t{round} * plan.slot_bytes) + (pair * kPairPayload);
}

template <class Element>
DEVICE Payload read_payload(const plan &plan, const rank_call &call, uint32_t round,
                            uint32_t pair) {
  const uint64_t at = offset_of_pair(plan, round, pair);
  return load_user<typename Element::Bits, kPairPayload>(
      call.send + at, bytes_before(plan.bytes, at, kPairPayload));
}

template <class Element>
class WordsOneShot {
  using Bits = typename Element::Bits;

 public:
  // `first_payload` is this thread's first of round 0.
  DEVICE WordsOneShot(const Rank &self, Workers workers, const uint64_t *scalars,
                      Payload first_payload)
      : self_(self),
        scalars_(scalars),
        pairs_(pairs_of(self.plan, workers)),
        first_payload_(first_payload) {}

  // Step s reduces round s - 1 and publishes round s.
  DEVICE void run(Steps steps) const {
    // Most calls have one pair a thread, which goes out before anything else is worked out.
    if (steps.has(0) && pairs_.first < pairs_.end) post(0, pairs_.first, first_payload_);
    const int rounds = smaller(steps.end, static_cast<int>(self_.plan.rounds));
    ROLLED
    for (int round = steps.first > 0 ? steps.first - 1 : 0; round < rounds; round++) {
      const uint32_t first = pairs_.first + (round == 0 ? pairs_.stride : 0);
      ROLLED
      for (uint32_t pair = first; steps.has(round) && pair < pairs_.end; pair += pairs_.stride) {
        post(round, pair, read_payload<Element>(self_.plan, self_.call, round, pair));
      }
      if (steps.has(round + 1) && !reduce(round)) return;
    }
  }

 private:
  DEVICE void post(uint32_t round, uint32_t pair, Payload payload) const {
    publish_pair(self_, round, pair,
                 with_flag(bit_cast<uint64_t>(payload), self_.flag<uint32_t>(round)));
  }

  DEVICE bool reduce(uint32_t round) const {
    self_.hold_if_asked();
    const char *slots = self_.slot(self_.published(), self_.layout.words, round, 0);
    Accumulator<Element, kPairPayload> sum(self_.plan, scalars_);
    ROLLED
    for (uint32_t pair = pairs_.first; pair < pairs_.end; pair += pairs_.stride) {
      sum.reset();
      ROLLED
      for (int base = 0; base < self_.plan.rank_count; base += kLoadsInFlight) {
        Payload payloads[kLoadsInFlight] = {};
        if (!receive(slots + (pair * sizeof(WordPair)), base, round, payloads)) return false;
        sum.template add<kLoadsInFlight>(payloads, base);
      }
      const uint64_t at = offset_of_pair(self_.plan, round, pair);
      store_user<Bits>(self_.call.recv + at, bytes_before(self_.plan.bytes, at, kPairPayload),
                       sum.result());
    }
    return true;
  }

  // Loads the pairs of several ranks before it tests any.
  DEVICE bool receive(const char *pair_of_first_rank, int base, uint32_t round,
                      Payload (&payloads)[kLoadsInFlight]) const {
    const int count = self_.plan.rank_count - base;
    const uint32_t stride = self_.layout.words.stride;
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
  Share<uint32_t> pairs_;
  Payload first_payload_;
};

}  // namespace

#endif
