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

DEVICE bool has_flag(WordPair pair, uint32_t flag) {
  return pair.low >> 32 == flag && pair.high >> 32 == flag;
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

template <class Element>
class WordsOneShot {
  using Bits = typename Element::Bits;
  using Payload = Pack<kPairPayload>;

 public:
  DEVICE WordsOneShot(const Rank &self, Workers workers, const uint64_t *scalars)
      : self_(self),
        scalars_(scalars),
        pairs_{static_cast<uint32_t>((workers.index * kThreads) + thread_index()),
               static_cast<uint32_t>(workers.count * kThreads),
               self.plan.slot_bytes / kPairPayload} {}

  DEVICE void run(uint32_t first_step, uint32_t end_step) const {
    ROLLED
    for (uint32_t step = first_step; step < end_step; step++) {
      if (step > 0 && !reduce(step - 1)) return;
      if (step < self_.plan.rounds) publish(step);
    }
  }

 private:
  DEVICE uint64_t offset_of(uint32_t round, uint32_t pair) const {
    return (uint64_t{round} * self_.plan.slot_bytes) + (pair * kPairPayload);
  }

  DEVICE void publish(uint32_t round) const {
    transfer<1>(
        pairs_,
        [&](uint32_t pair) {
          const uint64_t at = offset_of(round, pair);
          return load_user<Bits, kPairPayload>(self_.call.send + at,
                                               bytes_before(self_.plan.bytes, at, kPairPayload));
        },
        [&](uint32_t pair, Payload payload) {
          publish_pair(self_, round, pair,
                       with_flag(bit_cast<uint64_t>(payload), self_.flag<uint32_t>(round)));
        });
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
        sum.add(payloads, base);
      }
      const uint64_t at = offset_of(round, pair);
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
    return await(self_, [&] {
      WordPair words[kLoadsInFlight];
      UNROLLED
      for (int i = 0; i < kLoadsInFlight; i++) {
        words[i] = i == 0 || i < count ? load_words(first + (i * stride)) : with_flag(0, flag);
      }
      int missing = kNobody;
      UNROLLED
      for (int i = 0; i < kLoadsInFlight; i++) {
        if (!has_flag(words[i], flag)) missing = base + i;
        payloads[i] = bit_cast<Payload>(payload_of(words[i]));
      }
      return missing;
    });
  }

  const Rank &self_;
  const uint64_t *scalars_;
  Share<uint32_t> pairs_;
};

}  // namespace

#endif
