// These give back their argument. On AMD they also hide where it came from, so that what depends on
// it is worked out on the spot. The compiler would do that ahead of all loops, and hold each
// comparison's result in two of a wave's 102 scalar registers, which then spill.
#ifndef PARTCCL_KERNELS_PLATFORM_ANEW_H
#define PARTCCL_KERNELS_PLATFORM_ANEW_H

namespace {

#ifdef __AMDGCN__

// For a value that is the same in all lanes.
template <class T>
DEVICE T anew(T value) {
  if constexpr (sizeof(T) == sizeof(uint64_t)) {
    const auto bits = bit_cast<uint64_t>(value);
    return bit_cast<T>((uint64_t{anew(static_cast<uint32_t>(bits >> 32))} << 32) |
                       anew(static_cast<uint32_t>(bits)));
  } else {
    return static_cast<T>(opaque(static_cast<int>(value)));
  }
}

// For one that is a constant in usual calls, and is to stay one.
template <class T>
DEVICE T anew_unless_known(T value) {
  return __builtin_constant_p(value) ? value : anew(value);
}

DEVICE uint32_t anew_in_lane(uint32_t value) {
  asm volatile("" : "+v"(value));
  return value;
}

template <int Bytes>
DEVICE Pack<Bytes> anew_in_lane(Pack<Bytes> pack) {
  UNROLLED
  for (uint32_t &word : pack.word) word = anew_in_lane(word);
  return pack;
}

// For a kernel's only argument. Taking its address would copy it to scratch memory.
template <class Argument>
DEVICE const Argument &argument_anew(const Argument & /*argument*/) {
  auto *address = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(address));
  // Only with a known alignment are its bytes read by scalar loads.
  return *(const Argument *)(decltype(address))((uintptr_t)address & -alignof(Argument));
}

#else

// Macros, so that the code of other platforms is exactly as if they were not there.
#define anew(value) (value)
#define anew_unless_known(value) (value)
#define anew_in_lane(value) (value)
#define argument_anew(argument) (argument)

#endif

// The opposite, for an address in global memory: it is worked out here and now, and then kept.
template <class T>
DEVICE T *held(T *address) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

}  // namespace

#endif
