// Send and Recv: blocks advance their parts in the lanes until all have ended.
#ifndef PARTCCL_KERNELS_MESSAGES_H
#define PARTCCL_KERNELS_MESSAGES_H

#include "kernels/lane.h"

namespace {

// Moves `index` on to a part's lane, and returns which of that lane's blocks it is.
DEVICE int find_lane(const exchange &all, int part, int &index) {
  while (part >= all.entries[index].lane.end_block) index++;
  return part - (index == 0 ? 0 : all.entries[index - 1].lane.end_block);
}

// Runs `pass`, which is false if a wait was given up, with the peers' buffers guarded.
template <class Pass>
DEVICE void as_visitor(heap_state *state, const launch_args &args, Pass pass) {
  if (kVisitsBeginEarly && thread_index() == 0) begin_visit(state);
  const bool has_given_up = !pass();
  if (thread_index() != 0) return;
  if (kVisitsBeginEarly) end_visit(state);
  if (has_given_up) take_back_buffers(state, argument_anew(args).head.plan.rank_count);
}

// Most launches have a block for each part, and do not pause. False if a wait was given up.
template <Load Known>
DEVICE bool pass_in_one_go(const Lane<HeldEnd<Known>> &lane) {
  const bool is_broken = load_flag(&lane.ranks_state()->broken) != 0;
  WordPair news = lane.news();
  lane_cursor cursor = lane.begin();
  if (lane.block() == 0 && thread_index() == kThreads - 1 && !lane.follows_usher()) lane.record();
  // After a wait has been given up, no peer's buffer may be touched again.
  if (any_thread(is_broken)) return false;
  if (lane.has_ended(cursor)) return true;
  lane.admit_if_peer_has_started(cursor, news.high);
  auto peer_was_at = static_cast<uint32_t>(news.low);
  bool seen_gone = false;
  ROLLED
  for (unsigned polls = 0;;) {
    if (polls != 0) news = lane.news();
    const Advance outcome = lane.advance(cursor, peer_was_at);
    if (lane.has_ended(cursor)) return true;
    if (outcome == Advance::kMade) {
      polls = 0;
      seen_gone = false;
      continue;
    }
    lane.admit_if_peer_has_started(cursor, news.high);
    back_off(++polls);
    if (LIKELY(polls % kPollsBetweenChecks != 0)) continue;
    const Outlook outlook = lane.consult(cursor, seen_gone);
    if (outlook == Outlook::kHopeless) return false;
    seen_gone = outlook == Outlook::kPeerGone;
  }
}

template <Load Known>
DEVICE void run_usual_lane(const launch_args &args, int index, int block) {
  const Lane<HeldEnd<Known>> lane(args, index, block);
  lane.announce_start();
  await_previous_kernel();
  if constexpr (Known == Load::kOneSmall) {
    pass_in_one_go(lane);
  } else {
    as_visitor(lane.ranks_state(), args, [&]() INLINED { return pass_in_one_go(lane); });
  }
}

DEVICE void run_usual_exchange(const launch_args &args) {
  const exchange &all = argument_anew(args).exchange;
  int index = 0;
  const int block = find_lane(all, block_index(), index);
  const lane own = all.entries[index].lane;
  if (own.kind == LANE_COPIES) {
    const Lane<ListedEnd> lane(args, index, block);
    await_previous_kernel();
    if (block == 0 && thread_index() == 0 && !lane.follows_usher()) lane.record();
    lane.copy_to_self();
  } else if (own.message_count > 1 || all.start != EXCHANGE_BEGINS) {
    run_usual_lane<Load::kAny>(args, index, block);
  } else if (LIKELY(all.entries[own.first_message].message.bytes <= all.most_ring_bytes)) {
    run_usual_lane<Load::kOneSmall>(args, index, block);
  } else {
    run_usual_lane<Load::kOneLarge>(args, index, block);
  }
}

// In any other launch a block goes round its parts until all have ended.
// An usher is the same exchange, with one block for each lane, and ends as soon as there is work
// for more. So a rank that waits for its peers holds next to nothing of the GPU.
class Exchange {
  using Lane = ::Lane<ListedEnd>;

 public:
  DEVICE explicit Exchange(const launch_args &args) : args_(args) {}

  DEVICE void run() {
    await_previous_kernel();
    if (block_index() == 0) open();
    as_visitor(first_state(), args_, [&]() INLINED { return advance_while_possible(); });
  }

 private:
  struct Sweep {
    bool has_advanced;
    bool has_work_left;
    bool is_hopeless;
  };

  DEVICE const exchange &all() const { return argument_anew(args_).exchange; }
  DEVICE heap_state *first_state() const { return reinterpret_cast<heap_state *>(all().heap); }

  DEVICE int parts() const {
    return all().is_usher ? all().lane_count : all().entries[all().lane_count - 1].lane.end_block;
  }

  DEVICE bool has_other_parts() const { return parts() > block_count(); }

  DEVICE bool copies_now() const {
    return is_first_sweep_ && !all().is_usher && all().start != EXCHANGE_RESUMES;
  }

  DEVICE void open() const {
    if (all().start != EXCHANGE_BEGINS) return;
    const bool is_broken = load_flag(&first_state()->broken) != 0;
    ROLLED
    for (int index = 0; index < all().lane_count; index++) {
      if (thread_index() == kThreads - 1 - (index % kWarps * kLanes) && !is_broken)
        Lane(args_, index, 0).record();
    }
    if (!all().takes_turns) return;
    sync_block();
    show_history(first_state(), all().entries[0].lane.rank);
  }

  // False if a wait was given up.
  DEVICE bool advance_while_possible() {
    ROLLED
    for (unsigned polls = 1;; polls++) {
      const Sweep found = sweep(polls % kPollsBetweenChecks == 0);
      is_first_sweep_ = false;
      if (!found.has_work_left || found.is_hopeless) return !found.is_hopeless;
      if (all().is_usher && any_thread(load_flag(&first_state()->ushers_leave) != 0)) return true;
      if (found.has_advanced) {
        polls = 0;
      } else if (all().pauses) {
        return true;
      } else {
        back_off(polls);
      }
    }
  }

  DEVICE Sweep sweep(bool consults_board) {
    Sweep found = {};
    int gone = kNobody;
    int index = 0;
    ROLLED
    for (int part = block_index(); part < parts() && !found.is_hopeless; part += block_count()) {
      if (all().is_usher) index = part;
      const int block = all().is_usher ? 0 : find_lane(all(), part, index);
      const Lane lane(args_, index, block);
      if (lane.own().kind == LANE_COPIES) {
        if (copies_now()) lane.copy_to_self();
        continue;
      }
      const bool advanced = visit(lane, found);
      if (found.is_hopeless) break;
      if (all().takes_turns) tell_board(lane, advanced);
      found.has_advanced |= advanced;
      if (lane.has_ended(cursor_)) continue;
      found.has_work_left = true;
      if (!consults_board || advanced) continue;
      // A peer's absence counts once nothing has advanced since it was last seen.
      const Outlook outlook = lane.consult(cursor_, part == part_with_gone_peer_);
      if (outlook == Outlook::kPeerGone && gone == kNobody) gone = part;
      found.is_hopeless = outlook == Outlook::kHopeless;
    }
    if (consults_board || found.has_advanced) part_with_gone_peer_ = gone;
    return found;
  }

  // True if it has advanced.
  DEVICE bool visit(const Lane &lane, Sweep &found) {
    // Under way together with the cursor, rather than after it.
    uint32_t peer_was_at = lane.peers_position();
    if (is_first_sweep_) {
      const bool is_broken = load_flag(&lane.ranks_state()->broken) != 0;
      cursor_ = lane.begin();
      if (any_thread(is_broken)) {
        found.is_hopeless = true;
        return false;
      }
    } else if (has_other_parts()) {
      cursor_ = lane.resume(all().is_usher);
    }
    bool advanced = false;
    Advance outcome = Advance::kMade;
    ROLLED
    while (outcome == Advance::kMade && !lane.has_ended(cursor_)) {
      outcome = lane.advance(cursor_, peer_was_at);
      advanced |= outcome == Advance::kMade;
    }
    if (outcome == Advance::kNeedsAllBlocks && thread_index() == 0)
      store_flag(&first_state()->ushers_leave, uint64_t{1});
    const bool is_needed_later = has_other_parts() || all().is_usher || all().pauses;
    if (is_needed_later && (advanced || is_first_sweep_)) save(lane.saved_cursor(all().is_usher));
    return advanced;
  }

  DEVICE void save(lane_cursor *saved) const {
    sync_block();
    if (thread_index() == 0) store_pair(saved, cursor_);
    sync_block();
  }

  // Both ends close their gates before they look for work, so neither misses this.
  DEVICE void tell_board(const Lane &lane, bool advanced) const {
    sync_block();
    if (thread_index() != 0) return;
    if (lane.block() == 0 && (advanced || all().pauses)) {
      Wait wait = lane.wait_at(cursor_);
      wait.peer = lane.own().peer;
      note_wait(lane.ranks_state(), lane.own().rank, lane.head().plan.rank_count, wait,
                lane.has_ended(cursor_) ? 0 : ROUND_AT_GATE);
    }
    if (!advanced) return;
    board *board = lane.ranks_state()->board;
    full_fence();
    store_flag(&board->ranks[lane.own().rank].message_gate, 1U);
    store_flag(&board->ranks[lane.own().peer].message_gate, 1U);
  }

  const launch_args &args_;
  lane_cursor cursor_ = {};
  bool is_first_sweep_ = true;
  int part_with_gone_peer_ = kNobody;
};

// On the CPU one block has all parts, whatever the grid.
DEVICE void run_exchange(const launch_args &args) {
  if (args.exchange.start == EXCHANGE_FOLLOWS_USHER && block_index() == 0 && thread_index() == 0) {
    await_previous_kernel();
    store_flag(&reinterpret_cast<heap_state *>(args.exchange.heap)->ushers_leave, uint64_t{0});
  }
  const bool has_one_part =
      args.exchange.lane_count == 1 && args.exchange.entries[0].lane.end_block == 1;
  if (LIKELY(args.head.is_usual && (kLanes > 1 || has_one_part))) {
    run_usual_exchange(args);
  } else {
    Exchange(args).run();
  }
}

// Between the launches of an exchange that pauses. The gate stays open once all has ended.
DEVICE void close_message_gate(const launch_args &args) {
  const exchange &all = args.exchange;
  const auto *state = reinterpret_cast<const heap_state *>(all.heap);
  const auto *lanes = reinterpret_cast<const lane_state *>(all.heap + args.head.layout.lanes);
  bool has_work_left = false;
  int first_block = 0;
  for (int i = 0; i < all.lane_count; i++) {
    const lane own = all.entries[i].lane;
    const lane_cursor *cursors = lanes[(2 * own.peer) + (own.kind == LANE_SENDS)].cursors;
    for (int block = thread_index(); own.kind != LANE_COPIES && block < own.end_block - first_block;
         block += kThreads) {
      has_work_left |=
          all.start == EXCHANGE_BEGINS || load_flag(&cursors[block].message) != own.message_count;
    }
    first_block = own.end_block;
  }
  has_work_left = any_thread(has_work_left);
  if (thread_index() != 0) return;
  uint32_t *gate = &state->board->ranks[all.entries[0].lane.rank].message_gate;
  store_flag(gate, has_work_left ? 0U : 1U);
  full_fence();
  if (load_flag(&state->board->gates_stay_open) != 0) store_flag(gate, 1U);
}

}  // namespace

#endif
