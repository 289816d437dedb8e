// Streams, and the few hardware queues that those of a device share.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_STREAMS_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_STREAMS_H

#include "runtime/call.h"
#include "runtime/tasks.h"

struct Capture;
struct HardwareQueue;

struct ihipStream_t : Handle<ihipStream_t> {
  enum class Kind : uint8_t { kNull, kBlocking, kNonBlocking };

  ihipStream_t(int ordinal, Kind its_kind);
  ~ihipStream_t();

  // Queues work behind the stream's own, that of its hardware queue, and `after`.
  TaskRef Enqueue(Work work, Tasks after = {});
  // Queues work, or adds it to the graph that is being captured.
  hipError_t Submit(Work work);
  // What new work in this stream must wait for.
  Tasks Outstanding() const;

  int device;
  Kind kind;
  std::shared_ptr<HardwareQueue> queue;
  TaskRef tail;
  std::shared_ptr<Capture> capture;
  std::vector<hipGraphNode_t> frontier;  // what the next captured node depends on
};

// The stream that a handle stands for, or NULL if it has been destroyed.
ihipStream_t *ResolveStream(hipStream_t handle);
void AwaitDevice(int device);

template <class Body>
hipError_t CallOnStream(hipStream_t handle, Body body) {
  return Call([&] {
    ihipStream_t *stream = ResolveStream(handle);
    return stream != nullptr ? body(*stream) : hipErrorContextIsDestroyed;
  });
}

#endif
