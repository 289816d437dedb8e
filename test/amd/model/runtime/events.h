// Events, in streams and in captures.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_EVENTS_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_EVENTS_H

#include "runtime/streams.h"

struct ihipEvent_t : Handle<ihipEvent_t> {
  ihipEvent_t(int ordinal, bool keeps_time) : device(ordinal), timed(keeps_time) {}

  int device;
  bool timed;
  TaskRef marker;
  hipStream_t last_stream = nullptr;  // where hipEventRecord last put it; may be destroyed
  std::weak_ptr<Capture> capture;     // if that stream was being captured then
  std::vector<hipGraphNode_t> frontier;
};

#endif
