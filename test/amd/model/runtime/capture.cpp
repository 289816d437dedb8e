#include "runtime/capture.h"

#include <algorithm>
#include <utility>

namespace {

thread_local hipStreamCaptureMode mode_of_thread = hipStreamCaptureModeGlobal;

template <class Objects>
bool InvalidateWhere(Objects objects) {
  bool any = false;
  for (Capture *capture : Capture::All()) {
    if (!objects(*capture)) continue;
    capture->invalidated = true;
    any = true;
  }
  return any;
}

void AddToFrontier(ihipStream_t &stream, const std::vector<hipGraphNode_t> &nodes) {
  for (hipGraphNode_t node : nodes) {
    if (std::count(stream.frontier.begin(), stream.frontier.end(), node) == 0) {
      stream.frontier.push_back(node);
    }
  }
}

// Captured work must lead somewhere: to other nodes, or to the end of the origin stream.
bool IsJoined(const Capture &capture) {
  std::set<hipGraphNode_t> loose = capture.nodes_of_streams;
  for (hipGraphNode_t node : capture.origin->frontier) loose.erase(node);
  for (const auto &node : capture.graph->nodes) {
    for (hipGraphNode_t earlier : node->after) loose.erase(earlier);
  }
  return loose.empty();
}

hipError_t End(const std::shared_ptr<Capture> &capture, hipGraph_t *graph) {
  const bool joined = IsJoined(*capture);
  for (ihipStream_t *stream : ihipStream_t::All()) {
    if (stream->capture != capture) continue;
    stream->capture = nullptr;
    stream->frontier.clear();
  }
  *graph = nullptr;
  if (capture->invalidated) return hipErrorStreamCaptureInvalidated;
  if (!joined) return hipErrorStreamCaptureUnjoined;
  *graph = capture->graph.release();
  return hipSuccess;
}

}  // namespace

hipError_t CaptureWork(ihipStream_t &stream, Work work) {
  Capture &capture = *stream.capture;
  if (capture.invalidated) return hipErrorStreamCaptureInvalidated;
  hipGraphNode_t node = capture.graph->Add({std::move(work)}, stream.frontier);
  capture.nodes_of_streams.insert(node);
  stream.frontier = {node};
  return hipSuccess;
}

hipError_t JoinCapture(ihipStream_t &stream, const std::shared_ptr<Capture> &capture,
                       const std::vector<hipGraphNode_t> &after) {
  if (stream.kind == ihipStream_t::Kind::kNull) return hipErrorInvalidHandle;
  if (stream.capture && stream.capture != capture) return hipErrorStreamCaptureMerge;
  stream.capture = capture;
  AddToFrontier(stream, after);
  return hipSuccess;
}

bool CaptureObjectsToThisThread() {
  return mode_of_thread != hipStreamCaptureModeRelaxed &&
         InvalidateWhere([](const Capture &capture) {
           if (capture.thread == std::this_thread::get_id()) {
             return capture.mode != hipStreamCaptureModeRelaxed;
           }
           return capture.mode == hipStreamCaptureModeGlobal &&
                  mode_of_thread == hipStreamCaptureModeGlobal;
         });
}

bool ObjectsToWaiting(ihipStream_t &stream) {
  if (stream.capture) stream.capture->invalidated = true;
  return stream.capture || CaptureObjectsToThisThread();
}

bool AnyCaptureObjects() {
  return InvalidateWhere([](const Capture &) { return true; });
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  return Call([&] {
    if (mode == nullptr || *mode > hipStreamCaptureModeRelaxed) return hipErrorInvalidValue;
    std::swap(*mode, mode_of_thread);
    return hipSuccess;
  });
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    static unsigned long long captures = 0;
    if (found.kind == ihipStream_t::Kind::kNull) return hipErrorStreamCaptureUnsupported;
    if (found.capture) return hipErrorIllegalState;
    found.capture = std::make_shared<Capture>(captures++, mode, &found);
    return hipSuccess;
  });
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *pGraph) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    const std::shared_ptr<Capture> capture = found.capture;
    if (pGraph == nullptr) return hipErrorInvalidValue;
    if (!capture) return hipErrorIllegalState;
    if (capture->origin != &found) return hipErrorStreamCaptureUnmatched;
    if (capture->mode != hipStreamCaptureModeRelaxed &&
        capture->thread != std::this_thread::get_id()) {
      return hipErrorStreamCaptureWrongThread;
    }
    return End(capture, pGraph);
  });
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus *captureStatus_out,
                                      unsigned long long *id_out, hipGraph_t *graph_out,
                                      const hipGraphNode_t **dependencies_out,
                                      size_t *numDependencies_out) {
  return CallOnStream(stream, [&](const ihipStream_t &found) {
    if (captureStatus_out == nullptr) return hipErrorInvalidValue;
    if (!found.capture || found.capture->invalidated) {
      *captureStatus_out =
          found.capture ? hipStreamCaptureStatusInvalidated : hipStreamCaptureStatusNone;
      return hipSuccess;
    }
    *captureStatus_out = hipStreamCaptureStatusActive;
    if (id_out != nullptr) *id_out = found.capture->id;
    if (graph_out != nullptr) *graph_out = found.capture->graph.get();
    if (dependencies_out != nullptr) *dependencies_out = found.frontier.data();
    if (numDependencies_out != nullptr) *numDependencies_out = found.frontier.size();
    return hipSuccess;
  });
}

hipError_t hipStreamUpdateCaptureDependencies(hipStream_t stream, hipGraphNode_t *dependencies,
                                              size_t numDependencies, unsigned int flags) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (!found.capture) return hipErrorIllegalState;
    if (flags != hipStreamAddCaptureDependencies) return hipErrorNotSupported;
    const std::vector<hipGraphNode_t> nodes(dependencies, dependencies + numDependencies);
    if (!found.capture->graph->HasAll(nodes)) return hipErrorInvalidValue;
    AddToFrontier(found, nodes);
    return hipSuccess;
  });
}
