// One block's place at one end of a lane: who is at the other, and where their state lies.
#ifndef PARTCCL_KERNELS_LANE_END_H
#define PARTCCL_KERNELS_LANE_END_H

#include "kernels/rank.h"

namespace {

// What is known of a lane's messages in a launch.
enum class Load { kAny, kOneSmall, kOneLarge };

// For any launch. It holds next to nothing, and reads the arguments afresh in each phase. Or else
// the compiler works out every phase's addresses ahead of the loops, and runs out of registers.
class ListedEnd {
 public:
  static constexpr bool kIsUsual = false;
  static constexpr Load kLoad = Load::kAny;

  DEVICE ListedEnd(const launch_args &args, int index, int block)
      : args_(args), index_(index), block_(block) {}

  DEVICE const launch_head &head() const { return argument_anew(args_).head; }
  DEVICE const exchange &all() const { return argument_anew(args_).exchange; }
  DEVICE const lane &own() const { return all().entries[opaque(index_)].lane; }
  DEVICE bool sends() const { return own().kind == LANE_SENDS; }
  DEVICE int block() const { return block_; }

  DEVICE int blocks() const {
    const int index = opaque(index_);
    return own().end_block - (index == 0 ? 0 : all().entries[index - 1].lane.end_block);
  }

  DEVICE const lane_message &message(uint32_t number) const {
    return all().entries[own().first_message + number].message;
  }

  DEVICE heap_state *ranks_state() const { return reinterpret_cast<heap_state *>(heap()); }
  // Whose door counts the block's visit.
  DEVICE heap_state *host_of_visit() const { return reinterpret_cast<heap_state *>(all().heap); }
  DEVICE lane_state *state() const { return state_in(heap(), own().peer, sends()); }
  DEVICE lane_state *peers_state() const {
    return state_in(heap_of(own().peer), own().rank, !sends());
  }

  DEVICE char *ring() const {
    const slots rings = head().layout.rings;
    const int sender = sends() ? own().rank : own().peer;
    return heap_of(sends() ? own().peer : own().rank) + rings.offset + (sender * rings.stride);
  }

 private:
  DEVICE char *heap() const { return heap_of(own().rank); }

  DEVICE char *heap_of(int rank) const {
    return heap_seen_from(head(), all().heap, all().entries[0].lane.rank, rank);
  }

  DEVICE lane_state *state_in(char *heap, int peer, bool of_sender) const {
    return reinterpret_cast<lane_state *>(heap + head().layout.lanes) + ((2 * peer) + of_sender);
  }

  const launch_args &args_;
  int index_;
  int block_;
};

// For a usual launch, whose time goes on instructions. It works out all that once, while the
// previous kernel still runs.
template <Load Known>
class HeldEnd {
 public:
  static constexpr bool kIsUsual = true;
  static constexpr Load kLoad = Known;

  DEVICE HeldEnd(const launch_args &args, int index, int block)
      : args_(args), index_(index), block_(block) {
    const ListedEnd listed(args, index, block);
    blocks_ = opaque(listed.blocks());
    ranks_state_ = held(listed.ranks_state());
    state_ = held(listed.state());
    peers_state_ = held(listed.peers_state());
    ring_ = held(listed.ring());
  }

  DEVICE const launch_head &head() const { return argument_anew(args_).head; }
  DEVICE const exchange &all() const { return argument_anew(args_).exchange; }
  DEVICE const lane &own() const { return all().entries[anew(index_)].lane; }
  DEVICE bool sends() const { return own().kind == LANE_SENDS; }
  DEVICE int block() const { return anew(block_); }
  DEVICE int blocks() const { return anew(blocks_); }

  DEVICE const lane_message &message(uint32_t number) const {
    return all().entries[own().first_message + (Known == Load::kAny ? number : 0)].message;
  }

  DEVICE heap_state *ranks_state() const { return ranks_state_; }
  DEVICE heap_state *host_of_visit() const { return ranks_state_; }
  DEVICE lane_state *state() const { return state_; }
  DEVICE lane_state *peers_state() const { return peers_state_; }
  DEVICE char *ring() const { return ring_; }

 private:
  const launch_args &args_;
  int index_;
  int block_;
  int blocks_;
  heap_state *ranks_state_;
  lane_state *state_;
  lane_state *peers_state_;
  char *ring_;
};

}  // namespace

#endif
