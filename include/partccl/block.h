/* The threads of a block, for HIP and CUDA. On the CPU a block is the calling thread alone. */
#ifndef PARTCCL_BLOCK_H_
#define PARTCCL_BLOCK_H_

#include "primitives.h"

#ifdef __NVCC__

PARTCCL_DEVICE unsigned partcclBlockThreads(void) {
  return blockDim.x * blockDim.y * blockDim.z;
}

PARTCCL_DEVICE unsigned partcclBlockThread(void) {
  return threadIdx.x + (blockDim.x * (threadIdx.y + (blockDim.y * threadIdx.z)));
}

PARTCCL_DEVICE void partcclBlockMeet(void) {
  __syncthreads();
}

/* Meets, and gives every thread the first one's value. */
PARTCCL_DEVICE bool partcclBlockShare(bool value) {
  return __syncthreads_or(value && partcclBlockThread() == 0) != 0;
}

#elif defined(__HIP__)

PARTCCL_DEVICE unsigned partcclBlockThreads(void) {
  return (unsigned)__builtin_amdgcn_workgroup_size_x() * __builtin_amdgcn_workgroup_size_y() *
         __builtin_amdgcn_workgroup_size_z();
}

PARTCCL_DEVICE unsigned partcclBlockThread(void) {
  const unsigned row = __builtin_amdgcn_workitem_id_y() +
                       (__builtin_amdgcn_workgroup_size_y() * __builtin_amdgcn_workitem_id_z());
  return __builtin_amdgcn_workitem_id_x() + (__builtin_amdgcn_workgroup_size_x() * row);
}

PARTCCL_DEVICE void partcclBlockMeet(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

PARTCCL_DEVICE bool partcclBlockShare(bool value) {
  static __attribute__((shared)) bool shared;
  if (partcclBlockThread() == 0) shared = value;
  partcclBlockMeet();
  value = shared;
  partcclBlockMeet();
  return value;
}

#else

PARTCCL_DEVICE unsigned partcclBlockThreads(void) {
  return 1;
}

PARTCCL_DEVICE unsigned partcclBlockThread(void) {
  return 0;
}

PARTCCL_DEVICE void partcclBlockMeet(void) {}

PARTCCL_DEVICE bool partcclBlockShare(bool value) {
  return value;
}

#endif

#endif
