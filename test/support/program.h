// Random programs, to be compared with the oracle.
//
// All ranks make a program's calls in one order, which keeps it from deadlock however they group
// them. Only where a group has several communicators, or messages beside collectives, do all ranks
// group alike, as NCCL does not say in which order it runs those.
#ifndef PARTCCL_TEST_PROGRAM_H
#define PARTCCL_TEST_PROGRAM_H

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/batch.h"
#include "support/graphs.h"

// The communicators that one init or one split gives.
class Family {
 public:
  Family(Driver &driver, Path path, const Settings &settings);
  Family(Driver &driver, Family &parent);

  // Collective. A split is made at its first use, and so maybe while calls are running.
  const Comm &comm();
  // The job's ranks of each communicator, in its order.
  const std::vector<std::vector<int>> &teams() const { return teams_; }
  const std::string &name() const { return name_; }
  // Copy engines need both ends of a message grouped alike.
  bool uses_engines() const { return uses_engines_; }

 private:
  Driver &driver_;
  Family *parent_ = nullptr;
  std::string name_;
  bool uses_engines_ = false;
  std::vector<std::vector<int>> teams_;
  std::vector<int> colors_;  // by the job's rank, as is the next
  std::vector<int> keys_;
  std::optional<Comm> comm_;
};

using Families = std::deque<Family>;

struct Recipe {
  // Calls of about 2^lowest to 2^highest bytes.
  struct Sizes {
    size_t odds;
    unsigned lowest;
    unsigned highest;
  };

  size_t calls;              // the last passage may add a few
  std::vector<Sizes> sizes;  // tried in turn; the last has odds of 1
  size_t most_replays;       // of a graph in one run; 0 for no graphs
  size_t pause_odds;         // for each call of each driver, as is the next
  size_t other_stream_odds;
};

// Construction, Run and destruction are collective.
class Program {
 public:
  Program(Driver &driver, Families &families, Recipe recipe);
  ~Program();
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;

  size_t size() const { return calls_.size(); }
  // Nothing waits for a call before the last has been made. Then every byte is checked. Each run
  // has pauses, streams and groups of its own.
  void Run();

 private:
  enum class Style : uint8_t {
    kUngrouped,
    kOneGroup,
    kCollectives,  // on one communicator, and each driver groups as it likes
    kMessages      // likewise; a driver that has them all in one group may reorder the pairs
  };

  // Calls that follow each other.
  struct Passage {
    Style style;
    size_t first;
    size_t end;
    size_t replays;  // of its graph; 0 if it is not captured
    uint64_t noise;
    std::unique_ptr<Graphs> graphs;
  };

  void AddPassage();
  Call DrawCall(Style style, const std::vector<int> &team);
  std::function<Memory(int rank)> DrawMemory();
  void Register();
  void Capture();
  uint64_t OwnNoise(const Passage &passage, uint64_t value) const;
  void Pause(uint64_t noise) const;
  void Issue(const Passage &passage);

  Driver &driver_;
  Families &families_;
  Recipe recipe_;
  Calls calls_;
  std::vector<Family *> family_of_;  // by call
  std::vector<Passage> passages_;
  std::unique_ptr<Batch> batch_;
  std::vector<void *> registrations_;  // by local rank
  uint64_t runs_ = 0;
};

#endif
