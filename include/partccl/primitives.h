/* Accesses that other devices, copy engines and the host see at once: for HIP, CUDA and the CPU. */
#ifndef PARTCCL_PRIMITIVES_H_
#define PARTCCL_PRIMITIVES_H_

#include <stdbool.h>
#include <stdint.h>

#ifdef __NVCC__

#define PARTCCL_DEVICE static __device__ __forceinline__
#define PARTCCL_LOAD(type, address) (*(const volatile type *)(address))
#define PARTCCL_STORE(type, address, value) ((void)(*(volatile type *)(address) = (value)))
#define PARTCCL_ADD(counter, amount) atomicAdd_system((unsigned long long *)(counter), (amount))
#define PARTCCL_CLAIM(lock) (atomicExch((lock), 1U) == 0)
#define PARTCCL_FENCE() __threadfence_system()
#define PARTCCL_AWAIT_STORES() ((void)0)
#define PARTCCL_PAUSE(polls) __nanosleep(20)
#define PARTCCL_LANE_BY_LANE

#elif defined(__HIP__)

#define PARTCCL_DEVICE static __attribute__((device, always_inline)) inline
#define PARTCCL_LOAD(type, address) __atomic_load_n((const type *)(address), __ATOMIC_RELAXED)
#define PARTCCL_STORE(type, address, value) \
  __atomic_store_n((type *)(address), (value), __ATOMIC_RELAXED)
#define PARTCCL_ADD(counter, amount) __atomic_fetch_add((counter), (amount), __ATOMIC_RELAXED)
#define PARTCCL_CLAIM(lock) (__atomic_exchange_n((lock), 1U, __ATOMIC_RELAXED) == 0)
/* Before a barrier, so that one thread's fence after it covers the stores of all. */
#define PARTCCL_AWAIT_STORES() __asm__ volatile("s_waitcnt vmcnt(0)" ::: "memory")
/* The compiler waits for the write-back only if it knows of a load or store that is under way. */
#define PARTCCL_FENCE()                           \
  do {                                            \
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); \
    PARTCCL_AWAIT_STORES();                       \
  } while (0)
#define PARTCCL_PAUSE(polls) __builtin_amdgcn_s_sleep(1)
/* The lanes of a wave move in step, so one that waits for a lock would hold up its holder. */
#define PARTCCL_LANE_BY_LANE                                                 \
  for (uint64_t lanes = __builtin_amdgcn_ballot_w64(true); lanes != 0;       \
       lanes &= lanes - 1, __builtin_amdgcn_wave_barrier())                  \
    if (__builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)) == \
        (unsigned)__builtin_ctzll(lanes))

#else

#include <poll.h>
#include <sched.h>

/* The accesses carry the ordering, as ThreadSanitizer cannot follow fences. */
#define PARTCCL_DEVICE static inline
#define PARTCCL_LOAD(type, address) __atomic_load_n((const type *)(address), __ATOMIC_ACQUIRE)
#define PARTCCL_STORE(type, address, value) \
  __atomic_store_n((type *)(address), (value), __ATOMIC_RELEASE)
#define PARTCCL_ADD(counter, amount) __atomic_fetch_add((counter), (amount), __ATOMIC_ACQ_REL)
#define PARTCCL_CLAIM(lock) (__atomic_exchange_n((lock), 1U, __ATOMIC_ACQUIRE) == 0)
#define PARTCCL_FENCE() ((void)0)
#define PARTCCL_AWAIT_STORES() ((void)0)
#define PARTCCL_PAUSE(polls) ((void)((polls) < 4000 ? sched_yield() : poll(0, 0, 1)))
#define PARTCCL_LANE_BY_LANE
/* Keeps later loads behind the store. */
#define PARTCCL_ANNOUNCE(word, value) __atomic_store_n((word), (value), __ATOMIC_SEQ_CST)

#endif

#ifndef PARTCCL_ANNOUNCE
#define PARTCCL_ANNOUNCE(word, value)     \
  do {                                    \
    PARTCCL_STORE(uint32_t, word, value); \
    PARTCCL_FENCE();                      \
  } while (0)
#endif

/* A model of the GPU replaces this, to tell a kernel's doorbell writes from the host's. */
#ifndef PARTCCL_RING
#define PARTCCL_RING(doorbell, value) PARTCCL_STORE(uint64_t, doorbell, value)
#endif

#endif
