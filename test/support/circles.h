// Ways to make communicators of some of a job's ranks, and a check of who is in them.
#ifndef PARTCCL_TEST_CIRCLES_H
#define PARTCCL_TEST_CIRCLES_H

#include <cstdint>
#include <functional>
#include <vector>

#include "support/comm.h"

using Handles = std::vector<ncclComm_t>;
// Ranks of the job, in the order that they have in some communicator.
using Members = std::vector<int>;
using Circles = std::vector<Members>;
using Maker = std::function<ncclResult_t(const Rank &rank, ncclComm_t *handle)>;

// Each rank adds a bit of its own, so a sum shows who took part. Construction, Check and
// destruction are collective.
class Census {
 public:
  explicit Census(Driver &driver);
  ~Census();
  Census(const Census &) = delete;
  Census &operator=(const Census &) = delete;

  ncclResult_t IssueFor(const Rank &rank, ncclComm_t handle, size_t lane = 0) const;
  ncclResult_t Issue(const Comm &comm) const;
  void Check(const Circles &circles) const;

 private:
  static constexpr size_t kCount = 30011;
  static constexpr size_t kBytes = kCount * sizeof(uint64_t);

  uint64_t *host() const { return reinterpret_cast<uint64_t *>(driver_.window()); }
  uint64_t *input(const Rank &rank) const {
    return static_cast<uint64_t *>(buffers_[rank.local].data);
  }
  static void Copy(const Rank &rank, void *to, const void *from);

  Driver &driver_;
  std::vector<client_buffer> buffers_;
};

Members FirstRanks(int count);
// Collective. Ranks outside the circles must have no communicator.
void ExpectCircles(Driver &driver, const Comm &comm, const Circles &circles);
void ExpectWhole(Driver &driver, const Comm &comm);
Handles Make(Driver &driver, const Maker &make, ncclResult_t expected = ncclSuccess);
Maker Splitting(const Comm &parent, const Circles &circles, ncclConfig_t *config = nullptr);
// For a parent whose ranks are the job's.
Maker Shrinking(const Comm &parent, Members excluded, int flags = NCCL_SHRINK_DEFAULT);
// Joins a communicator of the job's first `count` ranks.
Maker Joining(Driver &driver, int count, ncclConfig_t config = NCCL_CONFIG_INITIALIZER);
// Collective.
ncclUniqueId IdFrom(Driver &driver, int maker,
                    const std::function<ncclResult_t(const Rank &, ncclUniqueId *)> &make);
// Collective. Ranks without a parent are the newcomers.
Maker Growing(Driver &driver, const Comm &parent, int host, bool host_passes_id,
              ncclConfig_t *config = nullptr);

#endif
