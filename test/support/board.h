// Memory that the test program shares with all its workers.
#ifndef PARTCCL_TEST_BOARD_H
#define PARTCCL_TEST_BOARD_H

#include <pthread.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "nccl.h"
#include "support/placement.h"

// Works across processes, and goes on without a party that has left.
class SharedBarrier {
 public:
  explicit SharedBarrier(int parties);
  void Wait();
  void Leave();

 private:
  void ReleaseIfFull();

  pthread_mutex_t mutex_{};
  pthread_cond_t released_{};
  int parties_;
  int waiting_ = 0;
  uint64_t round_ = 0;
};

// Zeroed memory that this process shares with the workers that it starts from then on.
void *ShareWithWorkers(size_t bytes) noexcept;

struct DriverStatus {
  std::array<char, 300> activity;
  bool at_barrier;
  pid_t process;
};

struct Board {
  static constexpr int kMaxDrivers = 128;

  // Clears the board for a new job. No worker may be running one.
  static Board &Reset(int drivers, const Machine &machine, int stall_seconds);
  static Board &Get();

  SharedBarrier barrier;
  Machine machine;
  int stall_seconds;
  uint64_t seed;
  ncclUniqueId id{};
  std::atomic<uint64_t> progress{0};
  std::atomic<bool> warnings_allowed{false};
  std::atomic<int> dying_process{-1};
  std::atomic<double> time_of_death{0};  // as from Now()
  std::array<DriverStatus, kMaxDrivers> statuses{};
};

#endif
