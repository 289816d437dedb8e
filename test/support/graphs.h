// One graph for each of a driver's streams.
#ifndef PARTCCL_TEST_GRAPHS_H
#define PARTCCL_TEST_GRAPHS_H

#include <functional>
#include <vector>

#include "support/driver.h"

class Graphs {
 public:
  // Collective. Captures what `issue` puts into the ranks' first streams.
  Graphs(Driver &driver, const std::function<void()> &issue);
  ~Graphs();
  Graphs(const Graphs &) = delete;
  Graphs &operator=(const Graphs &) = delete;

  void Launch(size_t lane, int late_rank);
  bool TryLaunch(size_t lane, int late_rank);

 private:
  void ForEachStream(const std::function<void(const Rank &)> &action);

  Driver &driver_;
  std::vector<client_graph *> graphs_;
};

#endif
