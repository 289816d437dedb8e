// The little that an example needs of CUDA or HIP, and the same on the CPU, where a kernel is a
// thread.
#ifndef PARTCCL_EXAMPLES_RUNTIME_H
#define PARTCCL_EXAMPLES_RUNTIME_H

#include <cstdio>
#include <cstdlib>

#if defined(__NVCC__) || defined(__HIP__)

#ifdef __NVCC__
#define GPU(name) cuda##name
#define BLOCK static_cast<int>(blockIdx.x)
#define KERNEL __global__ __launch_bounds__(1024)
constexpr const char *kRuntimeName = "CUDA";
#else
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define BLOCK static_cast<int>(__builtin_amdgcn_workgroup_id_x())
#define KERNEL __attribute__((global))
constexpr const char *kRuntimeName = "HIP";
#endif

constexpr bool kOnGpu = true;

inline void Require(GPU(Error_t) error) {
  if (error == GPU(Success)) return;
  std::fprintf(stderr, "%s: %s\n", kRuntimeName, GPU(GetErrorString)(error));
  std::exit(1);
}

inline int DeviceCount() {
  int count = 0;
  Require(GPU(GetDeviceCount)(&count));
  return count;
}

inline void SelectDevice(int device) {
  Require(GPU(SetDevice)(device));
}

inline void Copy(void *to, const void *from, size_t bytes) {
  Require(GPU(Memcpy)(to, from, bytes, GPU(MemcpyDefault)));
  Require(GPU(DeviceSynchronize)());
}

class Stream {
 public:
  explicit Stream(int device) : device_(device) {
    SelectDevice(device_);
    Require(GPU(StreamCreateWithFlags)(&stream_, GPU(StreamNonBlocking)));
  }
  ~Stream() { Require(GPU(StreamDestroy)(stream_)); }
  Stream(const Stream &) = delete;

  template <class... Arguments>
  void Launch(void (*kernel)(Arguments...), int blocks, int threads, Arguments... arguments) {
    void *addresses[] = {&arguments...};
    SelectDevice(device_);
    Require(GPU(LaunchKernel)(reinterpret_cast<const void *>(kernel), dim3(blocks), dim3(threads),
                              addresses, 0, stream_));
  }
  void Wait() { Require(GPU(StreamSynchronize)(stream_)); }

 private:
  int device_;
  GPU(Stream_t) stream_ = nullptr;
};

#else

#include <cstring>
#include <thread>

#define KERNEL
#define BLOCK 0
constexpr const char *kRuntimeName = "CPU";
constexpr bool kOnGpu = false;

// The library would take a GPU if the machine had one.
inline int DeviceCount() {
  setenv("PARTCCL_BACKEND", "cpu", 1);
  return 1;
}

inline void SelectDevice(int /*device*/) {}

inline void Copy(void *to, const void *from, size_t bytes) {
  std::memcpy(to, from, bytes);
}

class Stream {
 public:
  explicit Stream(int /*device*/) {}

  template <class... Arguments>
  void Launch(void (*kernel)(Arguments...), int /*blocks*/, int /*threads*/,
              Arguments... arguments) {
    thread_ = std::thread(kernel, arguments...);
  }
  void Wait() { thread_.join(); }

 private:
  std::thread thread_;
};

#endif

#endif
