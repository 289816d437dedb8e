// Properties of the copies that an all-reduce by engines makes, over seeded random calls.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <vector>

extern "C" {
#include "coll/plan.h"
#include "core/config.h"
}

namespace {

constexpr uint64_t kMiB = 1 << 20;

schedule Plan(const shape &ranks, uint64_t bytes, scratch &heap) {
  const request call = {bytes, ncclInt8, OPERATION_SUM};
  schedule planned{};
  plan_scratch(&ranks, &heap);
  plan_all_reduce(&ranks, &heap, &call, &planned);
  return planned;
}

// Addresses that are only computed with.
char *Address(uint64_t space) {
  return reinterpret_cast<char *>((space + 1) << 40U);  // NOLINT(performance-no-int-to-ptr)
}

class Ledger {
 public:
  Ledger(const schedule &planned, uint64_t heap_bytes)
      : planned_(planned), heap_bytes_(heap_bytes) {
    for (int rank = 0; rank < planned.plan.rank_count; rank++) heaps_.push_back(Address(rank));
  }

  void Ship(int rank, int step) {
    std::vector<partcclTransfer_t> transfers(2 * heaps_.size());
    transfers.resize(
        plan_shipment(&planned_, heaps_.data(), rank, Address(MAX_RANKS), step, transfers.data()));
    for (const partcclTransfer_t &transfer : transfers) {
      counts_[transfer.counter]++;
      if (transfer.bytes > 0) Write(transfer, step);
    }
  }

  void ExpectComplete() {
    const uint64_t peers = heaps_.size() - 1;
    EXPECT_EQ(bytes_, 2 * peers * planned_.plan.bytes);
    counts_.erase(nullptr);
    EXPECT_EQ(counts_.size(), heaps_.size() * peers);
    for (const auto &[counter, count] : counts_)
      EXPECT_EQ(count, planned_.plan.rounds + planned_.plan.lag);
  }

 private:
  void Write(const partcclTransfer_t &transfer, int step) {
    const uint64_t offset = static_cast<char *>(transfer.to) - heaps_[transfer.peer];
    EXPECT_LE(offset + transfer.bytes, heap_bytes_);
    EXPECT_LE(transfer.bytes, planned_.layout.scattered_chunks.stride);
    // The reader uses a slot `lag` steps later, and the writer hears of that after as many again.
    const auto [last, is_new] = written_in_step_.try_emplace(transfer.to, step);
    EXPECT_TRUE(is_new || step - last->second >= 2 * planned_.plan.lag);
    last->second = step;
    bytes_ += transfer.bytes;
  }

  const schedule &planned_;
  uint64_t heap_bytes_;
  std::vector<char *> heaps_;
  std::map<void *, int> written_in_step_;
  std::map<uint64_t *, uint32_t> counts_;
  uint64_t bytes_ = 0;
};

TEST(Shipments, MoveTheLeastBytesIntoFreeSlotsAndAreAllCounted) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    shape ranks{};
    ranks.rank_count = 2 + static_cast<int>(random() % (seed % 8 == 0 ? 63 : 8));
    ranks.one_memory = random() % 2 == 0;
    ranks.algorithm = ALGO_ENGINES;
    ranks.engines = random() % 2 ? ENGINES_QUEUED : ENGINES_IN_STREAM;
    scratch heap{};
    const schedule planned = Plan(ranks, 1 + (random() % ((64 * kMiB) >> (seed % 3 * 10))), heap);
    Ledger ledger(planned, heap.layout.spacing);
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
      scratch heap{};
      EXPECT_NE(Plan(ranks, kMiB, heap).plan.algorithm, ALGORITHM_ENGINES);
      EXPECT_EQ(Plan(ranks, 64 * kMiB, heap).plan.algorithm == ALGORITHM_ENGINES,
                engines == ENGINES_QUEUED && !one_package);
    }
  }
}

}  // namespace
