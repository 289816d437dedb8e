#include "support/graphs.h"

#include "support/checks.h"

Graphs::Graphs(Driver &driver, const std::function<void()> &issue)
    : driver_(driver), graphs_(driver.ranks().size()) {
  ForEachStream([](const Rank &rank) {
    MUST(Client().capture_begin(rank.streams[0], CLIENT_CAPTURE_THREAD_LOCAL));
  });
  issue();
  ForEachStream(
      [&](const Rank &rank) { MUST(Client().capture_end(rank.streams[0], &graphs_[rank.local])); });
  driver.Barrier();
}

Graphs::~Graphs() {
  ForEachStream([&](const Rank &rank) { MUST(Client().graph_destroy(graphs_[rank.local])); });
}

void Graphs::Launch(size_t lane, int late_rank) {
  MUST(TryLaunch(lane, late_rank));
}

bool Graphs::TryLaunch(size_t lane, int late_rank) {
  bool launched = true;
  ForEachStream([&](const Rank &rank) {
    if (rank.number == late_rank) SleepMicroseconds(200);
    launched = launched && Client().graph_launch(graphs_[rank.local], rank.streams.at(lane));
  });
  return launched;
}

void Graphs::ForEachStream(const std::function<void(const Rank &)> &action) {
  const bool shared = driver_.placement().streams == Streams::kShared;
  driver_.ForEachRank([&](const Rank &rank) {
    if (!shared || rank.local == 0) action(rank);
  });
}
