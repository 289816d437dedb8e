// Work that runs on a thread of its own once other work is done. Callers hold HipMutex().
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_TASKS_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_TASKS_H

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <vector>

// It runs without the lock. Empty for a marker.
using Work = std::function<void()>;

struct Task;
// NULL counts as done.
using TaskRef = std::shared_ptr<Task>;
using Tasks = std::vector<TaskRef>;

struct Task {
  Work work;
  size_t awaited = 0;
  Tasks followers;
  bool done = false;
  std::chrono::steady_clock::time_point end;
  std::condition_variable_any ended;
};

TaskRef Schedule(Work work, const Tasks &after);
// These let go of the lock while they wait.
void Await(const Tasks &tasks);
// Whether all are done. It waits a moment first, so that pollers leave the cores to the work.
bool Poll(const Tasks &tasks);

#endif
