// Where a block's chunks of a staged call lie, in the stage and in the users' buffers.
#ifndef PARTCCL_KERNELS_STAGE_SLOTS_H
#define PARTCCL_KERNELS_STAGE_SLOTS_H

#include "kernels/bulk.h"

namespace {

class StageSlots {
 protected:
  DEVICE StageSlots(const Rank &self, Consensus consensus, bool moves)
      : self_(self), consensus_(consensus), moves_(moves) {}

  // Read from the launch's arguments, and not from a usual call's copy, which is kept in registers.
  DEVICE const launch_head &given() const { return argument_anew(self_.head); }

  DEVICE int rounds() const { return static_cast<int>(given().plan.rounds); }
  DEVICE int lag() const { return anew_unless_known(self_.plan.lag); }
  DEVICE int end() const {
    return rounds() + ((has_owners(self_.plan) || by_engines() ? 2 : 1) * lag());
  }

  DEVICE bool by_engines() const {
    return anew_unless_known(self_.plan.algorithm) == ALGORITHM_ENGINES;
  }

  // This block's part of a slot, and where that lies in a user's buffer.
  struct Chunk {
    uint32_t in_slot;
    uint32_t room;
    uint64_t in_user;
    uint32_t bytes;
  };

  // Whole pieces, unless that would leave most blocks without one.
  DEVICE uint32_t chunk_bytes() const {
    // AMD has no scalar registers left for the division.
    const uint32_t blocks = anew_in_lane(static_cast<uint32_t>(opaque(consensus_.blocks)));
    const uint32_t share = (given().plan.slot_bytes + blocks - 1) / blocks;
    const uint32_t unit = kLanes > 1 && share > kPieceBytes / 2 ? kPieceBytes : kWarpBytes;
    return (share + unit - 1) & -unit;
  }

  // Owners' slices alternate, round by round.
  DEVICE Chunk chunk_of(uint32_t round, int peer, flow side) const {
    const struct plan &plan = self_.plan;
    const uint32_t in_slot = opaque(block_index()) * chunk_bytes();
    const uint64_t slots_before =
        has_owners(plan) ? (uint64_t{anew(round)} * plan.rank_count) + peer : round;
    const uint64_t at = (slots_before * given().plan.slot_bytes) + in_slot;
    const uint32_t room = bytes_before(given().plan.slot_bytes, in_slot, chunk_bytes());
    return {in_slot, room, slice_start(plan, side, peer) + at,
            bytes_before(given().plan.bytes, at, room)};
  }

  // What all ranks get is then written once, in its sender's stage.
  DEVICE bool publishes_once() const { return anew(self_.plan.one_memory) != 0 && !by_engines(); }

  // With two ranks a result goes back in the slot that its input came in. That takes no more
  // stores than publishing it, and on a CPU it halves the moves of cache lines between cores.
  DEVICE bool answers_in_place() const {
    return !moves_ && anew_unless_known(self_.plan.rank_count) == 2 && publishes_once();
  }

  DEVICE char *input_slot(uint32_t round, int reader, int source) const {
    return stage_of(given(), reader) +
           STAGE_SLOT(self_.plan, given().stage_layout.inbox, round, source);
  }

  DEVICE char *result_slot(uint32_t round, int reader, int source) const {
    if (answers_in_place()) return input_slot(round, source, 1 - source);
    // Engines take results from their owner's stage to each reader's.
    if (by_engines()) reader = self_.call.rank;
    return stage_of(given(), publishes_once() ? source : reader) +
           STAGE_SLOT(self_.plan, given().stage_layout.published, round,
                      publishes_once() ? 0 : source);
  }

  // Whether a move's data is the same for all, and goes where results would.
  DEVICE bool is_published() const {
    return publishes_once() && !has_flow(self_.plan, TO_ROOT | SEND_SLICED);
  }

  const Rank &self_;
  Consensus consensus_;

 private:
  bool moves_;
};

}  // namespace

#endif
