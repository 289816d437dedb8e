#include "runtime/graphs.h"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/events.h"

struct hipGraphExec : Handle<hipGraphExec> {
  struct Step {
    Action action;
    std::vector<size_t> after;  // earlier steps
  };

  explicit hipGraphExec(std::vector<Step> sorted) : steps(std::move(sorted)) {}

  std::vector<Step> steps;
};

// Older headers do not declare it.
extern "C" __attribute__((visibility("default"))) hipError_t
hipGraphUpload(hipGraphExec_t graphExec, hipStream_t stream);

namespace {

// Leaves out the nodes that are in a cycle or behind one.
std::vector<hipGraphExec::Step> Sort(const ihipGraph &graph) {
  std::vector<hipGraphExec::Step> steps;
  std::map<hipGraphNode_t, size_t> placed;
  for (size_t before = SIZE_MAX; before != steps.size();) {
    before = steps.size();
    for (const auto &node : graph.nodes) {
      std::vector<size_t> after;
      for (hipGraphNode_t earlier : node->after) {
        if (placed.count(earlier) != 0) after.push_back(placed[earlier]);
      }
      if (after.size() == node->after.size() && placed.emplace(node.get(), steps.size()).second) {
        steps.push_back({node->action, after});
      }
    }
  }
  return steps;
}

ihipEvent_t &EventOfNode(hipEvent_t event) {
  if (!ihipEvent_t::IsLive(event)) Crash("a graph was launched whose event has been destroyed");
  return *event;
}

// Events are looked up and recorded now, at the launch. Branches run side by side.
void Launch(const hipGraphExec &graph, ihipStream_t &stream) {
  const TaskRef start = stream.Enqueue(nullptr);
  Tasks tasks;
  for (const auto &[action, earlier_steps] : graph.steps) {
    Tasks after = {start};
    for (const size_t earlier : earlier_steps) after.push_back(tasks[earlier]);
    if (action.awaits != nullptr) after.push_back(EventOfNode(action.awaits).marker);
    tasks.push_back(Schedule(action.work, after));
    if (action.records != nullptr) EventOfNode(action.records).marker = tasks.back();
  }
  stream.Enqueue(nullptr, tasks);
}

hipError_t AddNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *dependencies,
                   size_t count, const Action &action) {
  const std::vector<hipGraphNode_t> after(dependencies, dependencies + count);
  if (node == nullptr || !ihipGraph::IsLive(graph) || !graph->HasAll(after))
    return hipErrorInvalidValue;
  *node = graph->Add(action, after);
  return hipSuccess;
}

hipError_t AddEventNode(hipGraphNode_t *node, hipGraph_t graph, const hipGraphNode_t *dependencies,
                        size_t count, const Action &action) {
  return Call([&] {
    const bool has_event =
        ihipEvent_t::IsLive(action.awaits) || ihipEvent_t::IsLive(action.records);
    return has_event ? AddNode(node, graph, dependencies, count, action) : hipErrorInvalidValue;
  });
}

// Adding an edge that exists is an error, as is removing one that does not.
hipError_t SetEdges(hipGraph_t graph, const hipGraphNode_t *from, const hipGraphNode_t *to,
                    size_t count, bool present) {
  return Call([&] {
    if (!ihipGraph::IsLive(graph)) return hipErrorInvalidValue;
    for (size_t i = 0; i < count; i++) {
      if (from[i] == to[i] || !graph->HasAll({from[i], to[i]})) return hipErrorInvalidValue;
      std::set<hipGraphNode_t> &after = to[i]->after;
      const bool changed = present ? after.insert(from[i]).second : after.erase(from[i]) != 0;
      if (!changed) return hipErrorInvalidValue;
    }
    return hipSuccess;
  });
}

template <class T>
hipError_t Destroy(T *handle) {
  return Call([&] {
    if (!T::IsLive(handle)) return hipErrorInvalidValue;
    delete handle;
    return hipSuccess;
  });
}

}  // namespace

hipGraphNode_t ihipGraph::Add(Action action, const std::vector<hipGraphNode_t> &after) {
  hipGraphNode node = {std::move(action), {after.begin(), after.end()}};
  return nodes.emplace_back(std::make_unique<hipGraphNode>(std::move(node))).get();
}

bool ihipGraph::HasAll(const std::vector<hipGraphNode_t> &wanted) const {
  return std::all_of(wanted.begin(), wanted.end(), [&](hipGraphNode_t one) {
    return std::any_of(nodes.rbegin(), nodes.rend(),
                       [&](const auto &node) { return node.get() == one; });
  });
}

hipError_t hipGraphAddEmptyNode(hipGraphNode_t *pGraphNode, hipGraph_t graph,
                                const hipGraphNode_t *pDependencies, size_t numDependencies) {
  return Call([&] { return AddNode(pGraphNode, graph, pDependencies, numDependencies, {}); });
}

hipError_t hipGraphAddEventRecordNode(hipGraphNode_t *pGraphNode, hipGraph_t graph,
                                      const hipGraphNode_t *pDependencies, size_t numDependencies,
                                      hipEvent_t event) {
  return AddEventNode(pGraphNode, graph, pDependencies, numDependencies, {nullptr, nullptr, event});
}

hipError_t hipGraphAddEventWaitNode(hipGraphNode_t *pGraphNode, hipGraph_t graph,
                                    const hipGraphNode_t *pDependencies, size_t numDependencies,
                                    hipEvent_t event) {
  return AddEventNode(pGraphNode, graph, pDependencies, numDependencies, {nullptr, event, nullptr});
}

hipError_t hipGraphAddDependencies(hipGraph_t graph, const hipGraphNode_t *from,
                                   const hipGraphNode_t *to, size_t numDependencies) {
  return SetEdges(graph, from, to, numDependencies, true);
}

hipError_t hipGraphRemoveDependencies(hipGraph_t graph, const hipGraphNode_t *from,
                                      const hipGraphNode_t *to, size_t numDependencies) {
  return SetEdges(graph, from, to, numDependencies, false);
}

hipError_t hipGraphInstantiate(hipGraphExec_t *pGraphExec, hipGraph_t graph,
                               hipGraphNode_t * /*pErrorNode*/, char * /*pLogBuffer*/,
                               size_t /*bufferSize*/) {
  return Call([&] {
    if (pGraphExec == nullptr || !ihipGraph::IsLive(graph)) return hipErrorInvalidValue;
    std::vector<hipGraphExec::Step> steps = Sort(*graph);
    if (steps.size() != graph->nodes.size()) return hipErrorInvalidValue;
    *pGraphExec = new hipGraphExec(std::move(steps));
    return hipSuccess;
  });
}

hipError_t hipGraphUpload(hipGraphExec_t graphExec, hipStream_t stream) {
  return CallOnStream(stream, [&](const ihipStream_t &) {
    return hipGraphExec::IsLive(graphExec) ? hipSuccess : hipErrorInvalidValue;
  });
}

hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (!hipGraphExec::IsLive(graphExec)) return hipErrorInvalidValue;
    if (found.capture) return hipErrorStreamCaptureUnsupported;
    Launch(*graphExec, found);
    return hipSuccess;
  });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return Destroy(graph);
}

hipError_t hipGraphExecDestroy(hipGraphExec_t graphExec) {
  return Destroy(graphExec);
}
