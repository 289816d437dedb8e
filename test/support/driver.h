// One thread of a job, and the ranks that it drives. Every driver runs the same test body.
#ifndef PARTCCL_TEST_DRIVER_H
#define PARTCCL_TEST_DRIVER_H

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "client.h"
#include "nccl.h"
#include "support/board.h"
#include "support/checks.h"
#include "support/placement.h"

// Each rank has two streams. Calls use the first unless a test says otherwise.
constexpr size_t kLanes = 2;

struct Rank {
  int number;
  int device;
  size_t local;                 // its index among its driver's ranks
  client_partition *partition;  // current during its calls; NULL for the primary context
  std::array<client_stream, kLanes> streams;
};

// Host memory through which a driver writes and reads its ranks' buffers.
struct Window {
  static constexpr size_t kBytes = size_t{1} << 20U;
  client_buffer pinned;
};

enum class Death : uint8_t { kKill, kCrash, kExit };

const client &Client();

class Driver {
 public:
  Driver(const Placement &placement, int index, std::vector<Rank> ranks, Window window);

  const Placement &placement() const { return placement_; }
  int size() const { return placement_.size(); }
  int last_rank() const { return size() - 1; }
  const std::vector<Rank> &ranks() const { return ranks_; }
  bool drives(int rank) const { return rank / placement_.ranks_per_thread == index_; }
  bool leads_process() const { return index_ % placement_.threads == 0; }
  bool on_gpu() const { return board_.machine.gpu; }
  unsigned char *window() const { return static_cast<unsigned char *>(window_.pinned.data); }

  // How much work to do. `brief` is for sanitizers, and for processes that take turns on a GPU.
  size_t Effort(size_t gpu, size_t cpu, size_t brief) const;
  // The same sequence on every driver.
  uint64_t Random();
  size_t Below(size_t limit) { return Random() % limit; }
  bool OneIn(size_t odds) { return Below(odds) == 0; }
  // Collective. Starts the sequence that API_TEST_SEED=`seed` gives. A failure's report names it.
  void Reseed(uint64_t seed);

  void Select(const Rank &rank);
  void ForEachRank(const std::function<void(const Rank &)> &action);
  // Makes each rank's call, in a group if there are several. Gives the first error.
  ncclResult_t Together(const std::function<ncclResult_t(const Rank &)> &call);
  // Waits for the ranks' streams. False if they take most of the watchdog's time.
  bool Drain();

  // These are collective.
  void Barrier();
  ncclUniqueId NewId();
  // For long runs of calls. A thread that fills its launch queue may block its siblings' launches,
  // so on a GPU the hosts meet now and then. No stream is waited for.
  void KeepInStep(size_t step);

  // What the watchdog says if nothing more happens.
  void Note(const std::string &activity);
  void Progress() { board_.progress.fetch_add(1, std::memory_order_relaxed); }
  void AllowWarnings() { board_.warnings_allowed = true; }
  // These end this process, whose only driver this must be. The barrier goes on without it.
  void Die(Death how = Death::kKill);
  // Returns at once.
  void BeKilledIn(int microseconds);
  // Negative while that is still to come.
  double SecondsSinceDeath() const;
  // Stops the process of another driver's rank for as long as `meanwhile` takes, which must not
  // wait at the barrier.
  void Stop(int rank, const std::function<void()> &meanwhile);
  // What this process has printed since the last call.
  std::string TakeOutput();

 private:
  void Doom(double seconds);

  Placement placement_;
  int index_;
  std::vector<Rank> ranks_;
  Window window_;
  Board &board_ = Board::Get();
  client_partition *selected_ = nullptr;
  int selected_device_ = 0;
  uint64_t draws_ = 0;
  size_t output_taken_ = 0;
  bool doomed_ = false;
};

// An NCCL group, for as long as it lives.
class Group {
 public:
  Group();
  ~Group();
  Group(const Group &) = delete;
  Group &operator=(const Group &) = delete;
};

// Fails the test if it lives for longer than this.
class Deadline {
 public:
  Deadline(const Source &source, double seconds);
  ~Deadline();
  Deadline(const Deadline &) = delete;
  Deadline &operator=(const Deadline &) = delete;

 private:
  Source source_;
  double seconds_;
  double start_;
};

void SleepMicroseconds(int microseconds);
// In seconds, on a clock that all processes share.
double Now();

#endif
