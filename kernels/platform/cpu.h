// CPU: the grid is one block of one thread, whose packs are wide enough for vector instructions.
// Flags carry the ordering themselves, in place of fences, which ThreadSanitizer cannot follow.
#ifndef PARTCCL_KERNELS_PLATFORM_CPU_H
#define PARTCCL_KERNELS_PLATFORM_CPU_H

#include <sched.h>
#include <unistd.h>
#ifdef __AVX2__
#include <emmintrin.h>
#endif

#define DEVICE __attribute__((always_inline)) inline
#define RARE __attribute__((cold)) inline
#define PACK_ALIGNMENT __attribute__((packed))
#define BLOCK_SHARED
#define UNROLLED
#define PAIRWISE
#define ROLLED
#define KERNEL(name) static void name(const launch_args &args, int call_index)
#define CALL_INDEX call_index

#include "kernels/platform/common.h"

namespace {

constexpr int kThreads = 1;
constexpr int kLanes = 1;
constexpr int kPackBytes = 256;
constexpr int kLineBytes = 64;
constexpr int kLanePartOfLine = 64;
constexpr int kLoadsInFlight = 1;
constexpr bool kAccessesNeedAlignment = false;
constexpr bool kPartitionsShareMemory = true;
constexpr bool kDiscardsLines = false;
constexpr unsigned kPollsBetweenChecks = 64;

DEVICE int opaque(int value) {
  return value;
}
DEVICE int thread_index() {
  return 0;
}
DEVICE int warp_index() {
  return 0;
}
DEVICE int block_index() {
  return 0;
}
DEVICE int block_count() {
  return 1;
}

DEVICE void sync_warp() {}
DEVICE bool any_lane(bool value) {
  return value;
}
// Streaming stores are the only ones that a flag could overtake.
DEVICE void sync_block() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}
DEVICE bool any_thread(bool value) {
  return value;
}

DEVICE void await_previous_kernel() {}
DEVICE void admit_next_kernel() {}
DEVICE void discard_line(const char * /*line*/) {}
DEVICE void release_fence(bool /*one_memory*/) {}
DEVICE void acquire_fence() {}
DEVICE void order_after_flags() {}
DEVICE void release_earlier_kernels() {}

DEVICE void full_fence() {
  int nothing = 0;
  __atomic_fetch_add(&nothing, 0, __ATOMIC_SEQ_CST);
}

template <class T>
DEVICE T load_flag(const T *flag) {
  return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

template <class T>
DEVICE void store_flag(T *flag, T value) {
  __atomic_store_n(flag, value, __ATOMIC_RELEASE);
}

DEVICE void add_to_counter(uint64_t *counter, uint64_t amount) {
  *counter += amount;
}

// Returns the count before.
DEVICE uint64_t count_up(uint64_t *counter, uint64_t amount) {
  const uint64_t before = load_flag(counter);
  store_flag(counter, before + amount);
  return before;
}

// Likewise, for a word that other ranks use too.
// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
DEVICE uint64_t add_for_all(uint64_t *word, uint64_t amount) {
  return __atomic_fetch_add(word, amount, __ATOMIC_SEQ_CST);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
DEVICE uint64_t exchange_flag(uint64_t *flag, uint64_t value) {
  return __atomic_exchange_n(flag, value, __ATOMIC_RELAXED);
}

DEVICE WordPair load_words(const char *from) {
  const auto *words = reinterpret_cast<const uint64_t *>(from);
  return {load_flag(words), load_flag(words + 1)};
}

DEVICE void store_words(char *to, WordPair pair) {
  auto *words = reinterpret_cast<uint64_t *>(to);
  store_flag(words, pair.low);
  store_flag(words + 1, pair.high);
}

template <int Bytes>
DEVICE const Pack<Bytes> &load_pack(const char *from, bool /*streaming*/) {
  // The core's own prefetcher does not run far enough ahead for lines that another core holds.
  constexpr int kAheadBytes = 1024;
  for (int at = 0; Bytes > kLineBytes && at < Bytes; at += kLineBytes)
    __builtin_prefetch(from + kAheadBytes + at);
  return *reinterpret_cast<const Pack<Bytes> *>(from);
}

template <int Bytes>
DEVICE void store_pack(char *to, const Pack<Bytes> &pack, [[maybe_unused]] bool streaming) {
#ifdef __AVX2__
  // This spares reading the lines that are overwritten.
  if (Bytes == kPackBytes && streaming && reinterpret_cast<uintptr_t>(to) % sizeof(__m128i) == 0) {
    for (size_t i = 0; i < Bytes / sizeof(__m128i); i++) {
      _mm_stream_si128(reinterpret_cast<__m128i *>(to) + i,
                       _mm_loadu_si128(reinterpret_cast<const __m128i *>(&pack) + i));
    }
    return;
  }
#endif
  __builtin_memcpy(to, &pack, Bytes);
}

DEVICE void prefetch(const char * /*from*/, uint32_t /*bytes*/) {}

template <class T>
DEVICE T load_element(const char *from) {
  T piece;
  __builtin_memcpy(&piece, from, sizeof(T));
  return piece;
}

template <class T>
DEVICE T load_constant(const T *from) {
  return *from;
}

template <class T>
DEVICE void store_element(char *to, T value) {
  __builtin_memcpy(to, &value, sizeof(T));
}

DEVICE const Pack<kLineBytes> &load_line(const char *slot, uint32_t offset) {
  return load_pack<kLineBytes>(slot + offset, false);
}

DEVICE void store_line(char *slot, uint32_t offset, const Pack<kLineBytes> &line) {
  constexpr int kFlagAt = kLineBytes - sizeof(uint64_t);
  __builtin_memcpy(slot + offset, &line, kFlagAt);
  store_flag(reinterpret_cast<uint64_t *>(slot + offset + kFlagAt),
             load_element<uint64_t>(reinterpret_cast<const char *>(&line) + kFlagAt));
}

DEVICE void sleep_microseconds(unsigned microseconds) {
  usleep(microseconds);
}

// The peer may need this very core, so spinning soon gives way to yielding, and that to sleep.
DEVICE void back_off(unsigned polls) {
  constexpr unsigned kSpins = 100;
  constexpr unsigned kYields = 4000;
  if (polls > kYields) {
    sleep_microseconds(50);
  } else if (polls > kSpins) {
    sched_yield();
  } else {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

}  // namespace

#endif
