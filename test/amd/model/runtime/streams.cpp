#include "runtime/streams.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "runtime/capture.h"
#include "runtime/devices.h"

// Runs its streams' work in the order in which that was queued.
struct HardwareQueue {
  TaskRef tail;
};

namespace {

using Kind = ihipStream_t::Kind;
using StreamsByDevice = std::map<int, ihipStream_t *>;
using HardwareQueues = std::vector<std::shared_ptr<HardwareQueue>>;

constexpr uintptr_t kLegacyStream = 1;

std::shared_ptr<HardwareQueue> LeastUsedQueue(int device) {
  HardwareQueues &queues = Lasting<std::map<int, HardwareQueues>>()[device];
  const char *limit = std::getenv("GPU_MAX_HW_QUEUES");
  if (queues.empty() || queues.size() < (limit != nullptr ? std::strtoul(limit, nullptr, 10) : 4)) {
    return queues.emplace_back(std::make_shared<HardwareQueue>());
  }
  return *std::min_element(queues.begin(), queues.end(), [](const auto &a, const auto &b) {
    return a.use_count() < b.use_count();
  });
}

ihipStream_t *ImplicitStream(StreamsByDevice &streams, Kind kind) {
  ihipStream_t *&stream = streams[CurrentDevice()];
  if (stream == nullptr) stream = new ihipStream_t(CurrentDevice(), kind);
  return stream;
}

bool WaitForEachOther(Kind a, Kind b) {
  return a != b && a != Kind::kNonBlocking && b != Kind::kNonBlocking;
}

}  // namespace

ihipStream_t::ihipStream_t(int ordinal, Kind its_kind)
    : device(ordinal), kind(its_kind), queue(LeastUsedQueue(ordinal)) {}

ihipStream_t::~ihipStream_t() = default;

Tasks ihipStream_t::Outstanding() const {
  Tasks tasks = {tail};
  if (kind == Kind::kNonBlocking) return tasks;
  for (const ihipStream_t *other : All()) {
    if (other->device == device && WaitForEachOther(kind, other->kind))
      tasks.push_back(other->tail);
  }
  return tasks;
}

TaskRef ihipStream_t::Enqueue(Work work, Tasks after) {
  const Tasks outstanding = Outstanding();
  after.insert(after.end(), outstanding.begin(), outstanding.end());
  after.push_back(queue->tail);
  tail = queue->tail = Schedule(std::move(work), after);
  return tail;
}

hipError_t ihipStream_t::Submit(Work work) {
  if (capture) return CaptureWork(*this, std::move(work));
  Enqueue(std::move(work));
  return hipSuccess;
}

ihipStream_t *ResolveStream(hipStream_t handle) {
  thread_local StreamsByDevice of_thread;
  if (reinterpret_cast<uintptr_t>(handle) <= kLegacyStream) {
    return ImplicitStream(Lasting<StreamsByDevice>(), Kind::kNull);
  }
  if (handle == hipStreamPerThread) return ImplicitStream(of_thread, Kind::kBlocking);
  return ihipStream_t::IsLive(handle) ? handle : nullptr;
}

void AwaitDevice(int device) {
  Tasks tails;
  for (const ihipStream_t *stream : ihipStream_t::All()) {
    if (stream->device == device) tails.push_back(stream->tail);
  }
  Await(tails);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned int flags) {
  return Call([&] {
    if (stream == nullptr || flags > hipStreamNonBlocking) return hipErrorInvalidValue;
    *stream = new ihipStream_t(CurrentDevice(), flags != 0 ? Kind::kNonBlocking : Kind::kBlocking);
    return hipSuccess;
  });
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (&found != stream) return hipErrorInvalidHandle;
    Await({found.tail});
    delete stream;
    return hipSuccess;
  });
}

int hipGetStreamDeviceId(hipStream_t stream) {
  int device = -1;
  (void)CallOnStream(stream, [&](const ihipStream_t &found) {
    device = found.device;
    return hipSuccess;
  });
  return device;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return CallOnStream(stream, [](ihipStream_t &found) {
    if (ObjectsToWaiting(found)) return hipErrorStreamCaptureUnsupported;
    Await(found.Outstanding());
    return hipSuccess;
  });
}

hipError_t hipStreamQuery(hipStream_t stream) {
  return CallOnStream(stream, [](ihipStream_t &found) {
    if (ObjectsToWaiting(found)) return hipErrorStreamCaptureUnsupported;
    return Poll(found.Outstanding()) ? hipSuccess : hipErrorNotReady;
  });
}

hipError_t hipDeviceSynchronize() {
  return Call([] {
    if (AnyCaptureObjects()) return hipErrorStreamCaptureUnsupported;
    AwaitDevice(CurrentDevice());
    return hipSuccess;
  });
}
