// Properties of the copies that a collective by engines makes, over seeded random calls.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <vector>

extern "C" {
#include "coll/plan.h"
#include "core/config.h"
#include "library.h"
}

namespace {

constexpr uint64_t kMiB = 1 << 20;

schedule Plan(const shape &ranks, uint64_t bytes, collective kind = COLLECTIVE_ALL_REDUCE,
              int root = 0) {
  const request call = {bytes, ncclInt8, OPERATION_SUM, kind, root};
  scratch heap{};
  schedule planned{};
  plan_scratch(&ranks, &heap);
  plan_collective(&ranks, &heap, &call, &planned);
  return planned;
}

// Addresses that are only computed with.
char *Address(uint64_t space) {
  return reinterpret_cast<char *>((space + 1) << 40U);  // NOLINT(performance-no-int-to-ptr)
}

class Ledger {
 public:
  explicit Ledger(const schedule &planned) : planned_(planned) {
    for (int rank = 0; rank < planned.plan.rank_count; rank++) heaps_.push_back(Address(rank));
  }

  void Ship(int rank, int step) {
    std::vector<partcclTransfer_t> transfers(2 * heaps_.size());
    transfers.resize(
        plan_shipment(&planned_, heaps_.data(), stage_, rank, send_, step, transfers.data()));
    for (const partcclTransfer_t &transfer : transfers) {
      counts_[transfer.counter]++;
      if (transfer.bytes > 0) Write(transfer, step);
    }
  }

  void ExpectComplete() {
    const uint64_t peers = heaps_.size() - 1;
    EXPECT_EQ(bytes_, LeastBytes());
    counts_.erase(nullptr);
    EXPECT_EQ(counts_.size(), heaps_.size() * peers);
    for (const auto &[counter, count] : counts_)
      EXPECT_EQ(count, planned_.plan.rounds + planned_.plan.lag);
  }

 private:
  [[nodiscard]] uint64_t LeastBytes() const {
    const plan &steps = planned_.plan;
    const uint64_t peers = steps.rank_count - 1;
    if (steps.collective == COLLECTIVE_REDUCE) {
      // The inputs go to their owners, and the results that the root does not own go to it.
      uint64_t roots = 0;
      for (uint64_t at = uint64_t{steps.root} * steps.slot_bytes; at < steps.bytes;
           at += uint64_t{steps.rank_count} * steps.slot_bytes) {
        roots += std::min<uint64_t>(steps.slot_bytes, steps.bytes - at);
      }
      return (steps.rank_count * steps.bytes) - roots;
    }
    if (steps.collective == COLLECTIVE_ALL_REDUCE) return 2 * peers * steps.bytes;
    return (HAS_FLOW(steps, FROM_ROOT | TO_ROOT) ? 1 : steps.rank_count) * peers * steps.bytes;
  }

  void Write(const partcclTransfer_t &transfer, int step) {
    const stage_layout &layout = planned_.stage_layout;
    const uint64_t offset =
        static_cast<char *>(transfer.to) - stage_ - (uint64_t{layout.spacing} * transfer.peer);
    EXPECT_LT(offset, layout.spacing);
    EXPECT_LE(offset + transfer.bytes, layout.spacing);
    EXPECT_LE(transfer.bytes,
              (offset < layout.published.offset ? layout.inbox : layout.published).stride);
    const auto *from = static_cast<const char *>(transfer.from);
    if (from >= send_) {
      EXPECT_LE(from - send_ + transfer.bytes, plan_buffer_bytes(&planned_.plan, SEND_SLICED));
    }
    // The reader uses a slot `lag` steps later, and the writer hears of that after as many again.
    const auto [last, is_new] = written_in_step_.try_emplace(transfer.to, step);
    EXPECT_TRUE(is_new || step - last->second >= 2 * planned_.plan.lag);
    last->second = step;
    bytes_ += transfer.bytes;
  }

  const schedule &planned_;
  char *stage_ = Address(MAX_RANKS);
  char *send_ = Address(MAX_RANKS + 1);
  std::vector<char *> heaps_;
  std::map<void *, int> written_in_step_;
  std::map<uint64_t *, uint32_t> counts_;
  uint64_t bytes_ = 0;
};

TEST(Shipments, MoveTheLeastBytesIntoFreeSlotsAndAreAllCounted) {
  for (uint64_t seed = 0; seed < 160 && !HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    shape ranks{};
    ranks.rank_count = 2 + static_cast<int>(random() % (seed % 7 == 0 ? 63 : 8));
    const collective kind = all_collectives[seed % COLLECTIVE_KINDS];
    // Moves go this way only between packages, and by default.
    const bool moves = (kind & (FROM_ROOT | RECV_SLICED)) != 0;
    ranks.one_memory = !moves && random() % 2 == 0;
    ranks.algorithm = moves ? ALGO_AUTO : ALGO_ENGINES;
    ranks.protocols = PROTO_ALL;
    ranks.engines = moves || random() % 2 ? ENGINES_QUEUED : ENGINES_IN_STREAM;
    const uint64_t bytes = (moves ? 9 * kMiB : 64) + (random() % ((64 * kMiB) >> (seed % 3 * 10)));
    const int slices = (kind & (SEND_SLICED | RECV_SLICED)) != 0 ? ranks.rank_count : 1;
    const schedule planned =
        Plan(ranks, bytes / slices, kind, static_cast<int>(random() % ranks.rank_count));
    ASSERT_EQ(planned.plan.algorithm, ALGORITHM_ENGINES);
    Ledger ledger(planned);
    for (int step = 0; step < planned.plan.steps; step++) {
      for (int rank = 0; rank < ranks.rank_count; rank++) ledger.Ship(rank, step);
    }
    ledger.ExpectComplete();
  }
}

TEST(Shipments, AreTheDefaultOnlyForLargeCallsBetweenPackagesWithQueues) {
  for (const engine_use engines : {ENGINES_UNUSED, ENGINES_IN_STREAM, ENGINES_QUEUED}) {
    for (const bool one_package : {false, true}) {
      shape ranks{};
      ranks.rank_count = 8;
      ranks.protocols = PROTO_ALL;
      ranks.one_package = one_package;
      ranks.engines = engines;
      EXPECT_NE(Plan(ranks, kMiB).plan.algorithm, ALGORITHM_ENGINES);
      EXPECT_EQ(Plan(ranks, 64 * kMiB).plan.algorithm == ALGORITHM_ENGINES,
                engines == ENGINES_QUEUED && !one_package);
    }
  }
}

}  // namespace
