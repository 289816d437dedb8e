#include "runtime/events.h"

#include "runtime/capture.h"
#include "runtime/devices.h"

namespace {

// HIP asks whether the event's stream is being captured now, not whether it was at the record.
Capture *CaptureOfLastStream(const ihipEvent_t &event) {
  return ihipStream_t::IsLive(event.last_stream) ? event.last_stream->capture.get() : nullptr;
}

template <class Body>
hipError_t CallOnEvent(hipEvent_t event, Body body) {
  return Call([&] {
    if (!ihipEvent_t::IsLive(event)) return hipErrorInvalidHandle;
    Capture *capture = CaptureOfLastStream(*event);
    if (capture == nullptr) return body();
    capture->invalidated = true;
    return hipErrorCapturedEvent;
  });
}

}  // namespace

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  return Call([&] {
    if (event == nullptr) return hipErrorInvalidValue;
    *event = new ihipEvent_t(CurrentDevice(), (flags & hipEventDisableTiming) == 0);
    return hipSuccess;
  });
}

hipError_t hipEventCreate(hipEvent_t *event) {
  return hipEventCreateWithFlags(event, 0);
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return Call([&] {
    if (!ihipEvent_t::IsLive(event)) return hipErrorInvalidHandle;
    delete event;
    return hipSuccess;
  });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (!ihipEvent_t::IsLive(event)) return hipErrorInvalidHandle;
    if (!found.capture && event->device != found.device) return hipErrorInvalidHandle;
    event->last_stream = &found;
    event->capture = found.capture;
    event->frontier = found.frontier;
    if (!found.capture) event->marker = found.Enqueue(nullptr);
    return hipSuccess;
  });
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned int flags) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (!ihipEvent_t::IsLive(event)) return hipErrorInvalidHandle;
    if (const auto capture = event->capture.lock()) {
      return JoinCapture(found, capture, event->frontier);
    }
    if (flags != 0) return hipErrorInvalidValue;
    if (CaptureOfLastStream(*event) != nullptr) return hipErrorStreamCaptureIsolation;
    found.Enqueue(nullptr, {event->marker});
    return hipSuccess;
  });
}

hipError_t hipEventQuery(hipEvent_t event) {
  return CallOnEvent(event, [&] { return Poll({event->marker}) ? hipSuccess : hipErrorNotReady; });
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  return CallOnEvent(event, [&] {
    Await({event->marker});
    return hipSuccess;
  });
}

hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t stop) {
  return Call([&] {
    for (hipEvent_t event : {start, stop}) {
      if (!ihipEvent_t::IsLive(event) || !event->timed || !event->marker) {
        return hipErrorInvalidHandle;
      }
      if (!event->marker->done) return hipErrorNotReady;
    }
    if (start->device != stop->device) return hipErrorInvalidHandle;
    *ms = std::chrono::duration<float, std::milli>(stop->marker->end - start->marker->end).count();
    return hipSuccess;
  });
}
