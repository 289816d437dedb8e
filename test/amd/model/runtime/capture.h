// Stream capture, and the calls that it forbids.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_CAPTURE_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_CAPTURE_H

#include <set>
#include <thread>

#include "runtime/graphs.h"
#include "runtime/streams.h"

// It lasts as long as a stream takes part in it.
struct Capture : Handle<Capture> {
  Capture(unsigned long long number, hipStreamCaptureMode its_mode, const ihipStream_t *stream)
      : id(number), mode(its_mode), origin(stream) {}

  unsigned long long id;
  hipStreamCaptureMode mode;
  const ihipStream_t *origin;
  std::thread::id thread = std::this_thread::get_id();
  std::unique_ptr<ihipGraph> graph = std::make_unique<ihipGraph>();
  std::set<hipGraphNode_t> nodes_of_streams;  // not those that were added by hand
  bool invalidated = false;
};

hipError_t CaptureWork(ihipStream_t &stream, Work work);
hipError_t JoinCapture(ihipStream_t &stream, const std::shared_ptr<Capture> &capture,
                       const std::vector<hipGraphNode_t> &after);

// Each of these invalidates the captures that object.
// To allocating and freeing, which depends on the capture's mode and on this thread's.
bool CaptureObjectsToThisThread();
bool ObjectsToWaiting(ihipStream_t &stream);
bool AnyCaptureObjects();

#endif
