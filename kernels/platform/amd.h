// AMD gfx9: loads, stores, fences and lanes. Compiler builtins only, so no ROCm package is needed.
#ifndef PARTCCL_KERNELS_PLATFORM_AMD_H
#define PARTCCL_KERNELS_PLATFORM_AMD_H

#define DEVICE __attribute__((device, always_inline)) inline
#define RARE __attribute__((device, noinline))
#define PACK_ALIGNMENT
#define BLOCK_SHARED __attribute__((shared))
#define UNROLLED _Pragma("unroll")
#define PAIRWISE _Pragma("unroll 2")
#define ROLLED _Pragma("unroll 1")
// A block is one wave on each of a compute unit's four SIMDs.
#define KERNEL(name)                                                                           \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(BLOCK_THREADS, BLOCK_THREADS), \
                            amdgpu_waves_per_eu(RESIDENT_BLOCKS_PER_UNIT))) void               \
  name(const launch_args args)
#define CALL_INDEX __builtin_amdgcn_workgroup_id_y()

#include "kernels/platform/common.h"

namespace {

constexpr int kThreads = BLOCK_THREADS;
constexpr int kLanes = 64;
constexpr int kPackBytes = 16;
constexpr int kLineBytes = 64;
constexpr int kLanePartOfLine = 16;
constexpr int kLoadsInFlight = 8;
constexpr bool kAccessesNeedAlignment = false;
constexpr bool kPartitionsShareMemory = false;
constexpr bool kDiscardsLines = false;
constexpr unsigned kPollsBetweenChecks = 1024;

// Keeps what is computed from a uniform value in the phase that needs it, to save registers.
DEVICE int opaque(int value) {
  value = __builtin_amdgcn_readfirstlane(value);
  asm volatile("" : "+s"(value));
  return value;
}

DEVICE int thread_index() {
  auto index = static_cast<int>(__builtin_amdgcn_workitem_id_x());
  asm volatile("" : "+v"(index));
  __builtin_assume(index >= 0 && index < kThreads);
  return index;
}

DEVICE int warp_index() {
  return __builtin_amdgcn_readfirstlane(thread_index() / kLanes);
}
DEVICE int block_index() {
  return static_cast<int>(__builtin_amdgcn_workgroup_id_x());
}
DEVICE int block_count() {
  return static_cast<int>(__builtin_amdgcn_grid_size_x() / kThreads);
}

DEVICE void sync_warp() {
  __builtin_amdgcn_wave_barrier();
}
DEVICE bool any_lane(bool value) {
  return __builtin_amdgcn_ballot_w64(value) != 0;
}

// Waits for each wave's stores, so that one thread's write-back after it covers them all.
DEVICE void sync_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_waitcnt(0);
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE bool any_thread(bool value) {
  BLOCK_SHARED bool of_wave[kThreads / kLanes];
  of_wave[warp_index()] = any_lane(value);
  sync_block();
  bool any = false;
  for (const bool one : of_wave) any |= one;
  sync_block();
  return any;
}

DEVICE void await_previous_kernel() {}
DEVICE void admit_next_kernel() {}
DEVICE void discard_line(const char * /*line*/) {}

// Waits for the write-back of the fence before it. The compiler leaves that wait out if it knows of
// no load or store that is under way, and a flag could then overtake the data.
DEVICE void await_write_back() {
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
}

// Each die has its own L2, so even ranks of one package need system scope.
DEVICE void release_fence(bool /*one_memory*/) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
  await_write_back();
}
DEVICE void acquire_fence() {
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
}
// Lines are read past the caches, so only the compiler has to be held back.
DEVICE void order_after_flags() {
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
// A kernel may end with its results still in this partition's L2.
DEVICE void release_earlier_kernels() {
  release_fence(false);
}
DEVICE void full_fence() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  await_write_back();
}

// Global instructions are cheaper than flat ones, and the compiler cannot tell by itself.
template <class T>
DEVICE __attribute__((address_space(1))) T *in_global(const void *address) {
  return (__attribute__((address_space(1))) T *)address;
}

template <class T>
DEVICE T load_flag(const T *flag) {
  return __atomic_load_n(in_global<T>(flag), __ATOMIC_RELAXED);
}

template <class T>
DEVICE void store_flag(T *flag, T value) {
  __atomic_store_n(in_global<T>(flag), value, __ATOMIC_RELAXED);
}

DEVICE void add_to_counter(uint64_t *counter, uint64_t amount) {
  __scoped_atomic_fetch_add(in_global<uint64_t>(counter), amount, __ATOMIC_RELAXED,
                            __MEMORY_SCOPE_DEVICE);
}

// Returns the count before.
DEVICE uint64_t count_up(uint64_t *counter, uint64_t amount) {
  return __scoped_atomic_fetch_add(in_global<uint64_t>(counter), amount, __ATOMIC_RELAXED,
                                   __MEMORY_SCOPE_DEVICE);
}

// Likewise, for a word that other ranks use too.
DEVICE uint64_t add_for_all(uint64_t *word, uint64_t amount) {
  return __atomic_fetch_add(in_global<uint64_t>(word), amount, __ATOMIC_RELAXED);
}

DEVICE uint64_t exchange_flag(uint64_t *flag, uint64_t value) {
  return __scoped_atomic_exchange_n(in_global<uint64_t>(flag), value, __ATOMIC_RELAXED,
                                    __MEMORY_SCOPE_DEVICE);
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

// Buffer instructions take scope bits on 16 bytes without the wait that follows a volatile access.
using Quad = uint32_t __attribute__((ext_vector_type(4)));
#ifdef __gfx90a__
constexpr int kSystemScope = 1;  // glc
#else
constexpr int kSystemScope = 1 | 16;  // sc0 sc1
#endif

DEVICE auto buffer_at(const char *slot) {
  constexpr int kRawDwords = 0x20000;
  return __builtin_amdgcn_make_buffer_rsrc(const_cast<char *>(slot), 0, INT32_MAX, kRawDwords);
}

DEVICE Pack<16> load_line(const char *slot, uint32_t offset) {
  return bit_cast<Pack<16>>(
      __builtin_amdgcn_raw_buffer_load_b128(buffer_at(slot), offset, 0, kSystemScope));
}

// The whole wave calls this, so that each line is one store.
DEVICE void store_line(char *slot, uint32_t offset, Pack<16> part) {
  sync_warp();
  __builtin_amdgcn_raw_buffer_store_b128(bit_cast<Quad>(part), buffer_at(slot), offset, 0,
                                         kSystemScope);
}

template <int Bytes>
struct Unaligned {
  typedef uint32_t Aligned __attribute__((ext_vector_type(Bytes / 4)));
  typedef Aligned Words __attribute__((aligned(1)));
};

// Scratch is uncached, so it cannot be pushed out and `streaming` has no use.
template <int Bytes>
DEVICE Pack<Bytes> load_pack(const char *from, bool /*streaming*/) {
  using Words = typename Unaligned<Bytes>::Words;
  const typename Unaligned<Bytes>::Aligned words =
      *(const __attribute__((address_space(1))) Words *)from;
  return bit_cast<Pack<Bytes>>(words);
}

template <int Bytes>
DEVICE void store_pack(char *to, Pack<Bytes> pack, bool /*streaming*/) {
  using Words = typename Unaligned<Bytes>::Words;
  *(__attribute__((address_space(1))) Words *)to = bit_cast<Words>(pack);
}

DEVICE void prefetch(const char * /*from*/, uint32_t /*bytes*/) {}

template <class T>
DEVICE T load_element(const char *from) {
  return *in_global<T>(from);
}

// For what was written before the launch. A scalar load is cached, and unlike a vector load it can
// be awaited without waiting for the stores before it.
template <class T>
DEVICE T load_constant(const T *from) {
  return *(const __attribute__((address_space(4))) T *)from;
}

template <class T>
DEVICE void store_element(char *to, T value) {
  *in_global<T>(to) = value;
}

DEVICE void back_off(unsigned /*polls*/) {
  __builtin_amdgcn_s_sleep(1);
}

DEVICE void sleep_microseconds(unsigned microseconds) {
  // 32 x 64 cycles are about a microsecond.
  for (unsigned i = 0; i < microseconds; i++) __builtin_amdgcn_s_sleep(32);
}

}  // namespace

#endif
