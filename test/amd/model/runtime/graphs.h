// Graphs of work, and their replay.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_GRAPHS_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_GRAPHS_H

#include <set>

#include "runtime/call.h"
#include "runtime/tasks.h"

// What a node does: at most one of the three.
struct Action {
  Work work;
  hipEvent_t awaits = nullptr;
  hipEvent_t records = nullptr;
};

struct hipGraphNode {
  Action action;
  std::set<hipGraphNode_t> after;
};

struct ihipGraph : Handle<ihipGraph> {
  ihipGraph() {}  // not an aggregate, whose users would have to construct its base

  hipGraphNode_t Add(Action action, const std::vector<hipGraphNode_t> &after);
  bool HasAll(const std::vector<hipGraphNode_t> &wanted) const;

  std::vector<std::unique_ptr<hipGraphNode>> nodes;
};

#endif
