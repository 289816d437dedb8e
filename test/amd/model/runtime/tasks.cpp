#include "runtime/tasks.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "runtime/call.h"

namespace {

// Marks a task done, and with it the markers that it frees. Gives the work that may now start.
Tasks Finish(const TaskRef &finished) {
  Tasks ready;
  for (Tasks ending = {finished}; !ending.empty();) {
    const TaskRef task = std::move(ending.back());
    ending.pop_back();
    task->done = true;
    task->end = std::chrono::steady_clock::now();
    task->ended.notify_all();
    for (const TaskRef &follower : std::exchange(task->followers, {})) {
      if (--follower->awaited == 0) (follower->work ? ready : ending).push_back(follower);
    }
  }
  return ready;
}

// A thread follows one chain of work and ends with it, so an idle model has no threads.
void RunChain(TaskRef task) {
  while (task) {
    std::exchange(task->work, nullptr)();
    const std::scoped_lock lock(HipMutex());
    const Tasks ready = Finish(task);
    for (size_t i = 1; i < ready.size(); i++) std::thread(RunChain, ready[i]).detach();
    task = ready.empty() ? nullptr : ready.front();
  }
}

}  // namespace

TaskRef Schedule(Work work, const Tasks &after) {
  auto task = std::make_shared<Task>();
  task->work = std::move(work);
  for (const TaskRef &earlier : after) {
    if (!earlier || earlier->done) continue;
    earlier->followers.push_back(task);
    task->awaited++;
  }
  if (task->awaited > 0) return task;
  if (task->work) {
    std::thread(RunChain, task).detach();
  } else {
    Finish(task);
  }
  return task;
}

void Await(const Tasks &tasks) {
  for (const TaskRef &task : tasks) {
    if (task) task->ended.wait(HipMutex(), [&] { return task->done; });
  }
}

bool Poll(const Tasks &tasks) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
  return std::all_of(tasks.begin(), tasks.end(), [&](const TaskRef &task) {
    return !task || task->ended.wait_until(HipMutex(), deadline, [&] { return task->done; });
  });
}
