// NVIDIA: loads, stores, fences and lanes.
#ifndef PARTCCL_KERNELS_PLATFORM_NVIDIA_H
#define PARTCCL_KERNELS_PLATFORM_NVIDIA_H

#define DEVICE __device__ __forceinline__
#define RARE __device__ __noinline__
#define PACK_ALIGNMENT
#define BLOCK_SHARED __shared__
#define UNROLLED _Pragma("unroll")
#define PAIRWISE _Pragma("unroll 2")
#define ROLLED _Pragma("unroll 1")
#define KERNEL(name)                       \
  extern "C" __global__ __launch_bounds__( \
      BLOCK_THREADS, RESIDENT_BLOCKS_PER_UNIT) void name(const __grid_constant__ launch_args args)
#define CALL_INDEX blockIdx.y

#include "kernels/platform/common.h"

namespace {

constexpr int kThreads = BLOCK_THREADS;
constexpr int kLanes = 32;
constexpr int kPackBytes = 16;
constexpr int kLineBytes = 128;
constexpr int kLanePartOfLine = 16;
constexpr int kLoadsInFlight = 8;
constexpr bool kAccessesNeedAlignment = true;
constexpr bool kPartitionsShareMemory = true;
constexpr bool kDiscardsLines = true;
constexpr unsigned kPollsBetweenChecks = 2048;

// Hides where a value came from. What is computed from it then stays in the phase that needs it;
// else the compiler moves every phase's arithmetic to the start, and runs out of registers.
DEVICE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

DEVICE int thread_index() {
  const int index = opaque(threadIdx.x);
  __builtin_assume(index >= 0 && index < kThreads);
  return index;
}

DEVICE int warp_index() {
  return thread_index() / kLanes;
}
DEVICE int block_index() {
  return blockIdx.x;
}
DEVICE int block_count() {
  return gridDim.x;
}

DEVICE void sync_warp() {
  __syncwarp();
}
DEVICE bool any_lane(bool value) {
  return __any_sync(~0U, value);
}
DEVICE void sync_block() {
  __syncthreads();
}
DEVICE bool any_thread(bool value) {
  return __syncthreads_or(value);
}

// Programmatic dependent launch: the kernel may start before its predecessor's memory is flushed.
DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void release_fence(bool one_memory) {
  if (one_memory) {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  } else {
    asm volatile("fence.acq_rel.sys;" ::: "memory");
  }
}

// No load below goes through L1, the only cache that can be stale.
DEVICE void acquire_fence() {
  asm volatile("" ::: "memory");
}
DEVICE void order_after_flags() {
  acquire_fence();
}
// The end of a kernel has done that.
DEVICE void release_earlier_kernels() {}
DEVICE void full_fence() {
  __threadfence_system();
}

template <class T>
DEVICE T load_flag(const T *flag) {
  return *const_cast<const volatile T *>(flag);
}

template <class T>
DEVICE void store_flag(T *flag, T value) {
  *const_cast<volatile T *>(flag) = value;
}

DEVICE void add_to_counter(uint64_t *counter, uint64_t amount) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(counter), "l"(amount) : "memory");
}

// Returns the count before.
DEVICE uint64_t count_up(uint64_t *counter, uint64_t amount) {
  return atomicAdd(reinterpret_cast<unsigned long long *>(counter), amount);
}

// Likewise, for a word that other ranks use too.
DEVICE uint64_t add_for_all(uint64_t *word, uint64_t amount) {
  return atomicAdd_system(reinterpret_cast<unsigned long long *>(word), amount);
}

DEVICE uint64_t exchange_flag(uint64_t *flag, uint64_t value) {
  return atomicExch(reinterpret_cast<unsigned long long *>(flag), value);
}

DEVICE WordPair load_words(const char *from) {
  WordPair pair;
  asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.low), "=l"(pair.high)
               : "l"(from));
  return pair;
}

DEVICE void store_words(char *to, WordPair pair) {
  asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(pair.low),
               "l"(pair.high));
}

DEVICE Pack<16> load_line(const char *slot, uint32_t offset) {
  return bit_cast<Pack<16>>(load_words(slot + offset));
}

// The whole warp calls this, so that each line is one store.
DEVICE void store_line(char *slot, uint32_t offset, Pack<16> part) {
  __syncwarp();
  store_words(slot + offset, bit_cast<WordPair>(part));
}

DEVICE uint64_t cache_policy(bool streaming) {
  uint64_t evict_first;
  uint64_t normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(evict_first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
  return streaming ? evict_first : normal;
}

template <int Bytes>
DEVICE Pack<Bytes> load_pack(const char *from, bool streaming) {
  Pack<Bytes> pack;
  uint32_t *word = pack.word;
  if constexpr (Bytes == 16) {
    asm volatile("ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                 : "l"(from), "l"(cache_policy(streaming)));
  } else {
    asm volatile("ld.global.cg.v2.u32 {%0, %1}, [%2];" : "=r"(word[0]), "=r"(word[1]) : "l"(from));
  }
  return pack;
}

template <int Bytes>
DEVICE void store_pack(char *to, Pack<Bytes> pack, bool streaming) {
  const uint32_t *word = pack.word;
  if constexpr (Bytes == 16) {
    asm volatile("st.global.L2::cache_hint.v4.u32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(to),
                 "r"(word[0]), "r"(word[1]), "r"(word[2]), "r"(word[3]),
                 "l"(cache_policy(streaming)));
  } else {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(to), "r"(word[0]), "r"(word[1]));
  }
}

// Starts to bring whole packs, which will be read once, into the cache.
DEVICE void prefetch([[maybe_unused]] const char *from, [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(from),
               "r"(bytes), "l"(cache_policy(true)));
#endif
}

// Drops a line that will not be read again, which the cache then need not write back.
DEVICE void discard_line(const char *line) {
  asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
}

template <class T>
DEVICE T load_element(const char *from) {
  return __ldcg(reinterpret_cast<const T *>(from));
}

template <class T>
DEVICE T load_constant(const T *from) {
  return *from;
}

template <class T>
DEVICE void store_element(char *to, T value) {
  __stwb(reinterpret_cast<T *>(to), value);
}

DEVICE void back_off(unsigned /*polls*/) {}

DEVICE void sleep_microseconds(unsigned microseconds) {
  const long long start = clock64();
  while (clock64() - start < microseconds * 2000LL) __nanosleep(500);
}

}  // namespace

extern "C" __global__ void partccl_survey(uint8_t *units) {
  unsigned unit;
  asm("mov.u32 %0, %%smid;" : "=r"(unit));
  units[unit % SURVEY_UNITS] = 1;
  // Stay, so that later blocks go elsewhere.
  sleep_microseconds(10);
}

#endif
