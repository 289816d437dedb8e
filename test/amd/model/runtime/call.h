// What every function of the model of HIP shares: one lock, the last error, and valid handles.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_CALL_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_CALL_H

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#pragma GCC visibility pop

#include <mutex>
#include <unordered_set>

// Guards all of the model of HIP. Only waits let go of it.
std::mutex &HipMutex();
hipError_t &LastError();
// Whether the runtime has started and found a device.
bool HasDevices();

// For what takes a real process down, or corrupts it silently.
[[noreturn]] void Crash(const char *what);

// Runs the body of a HIP function.
template <class Body>
hipError_t Call(Body body) {
  const std::scoped_lock lock(HipMutex());
  const hipError_t error = HasDevices() ? body() : hipErrorNoDevice;
  if (error != hipSuccess) LastError() = error;
  return error;
}

// The one object of its type. It is never destroyed, as the model's threads outlive main().
template <class T>
T &Lasting() {
  static T *const kObject = new T();
  return *kObject;
}

// A base of the objects behind handles, so that a stale handle is noticed.
template <class T>
class Handle {
 public:
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;

  static const std::unordered_set<T *> &All() { return Lasting<std::unordered_set<T *>>(); }
  static bool IsLive(T *handle) { return All().count(handle) != 0; }

 private:
  friend T;
  Handle() { Lasting<std::unordered_set<T *>>().insert(static_cast<T *>(this)); }
  ~Handle() { Lasting<std::unordered_set<T *>>().erase(static_cast<T *>(this)); }
};

#endif
