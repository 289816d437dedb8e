// Send and Recv: a block goes round its parts in the lanes until all have ended. Most have one.
#ifndef PARTCCL_KERNELS_MESSAGES_H
#define PARTCCL_KERNELS_MESSAGES_H

#include "kernels/lane.h"

namespace {

// An usher is the same exchange, with one block for each lane, and ends as soon as there is work
// for more. So a rank that waits for its peers holds next to nothing of the GPU.
template <Known Facts>
class Exchange {
  using Lane = ::Lane<Facts>;
  static constexpr bool kIsUsual = Facts != Known::kNothing;
  static constexpr bool kMayVisit = Facts != Known::kUsualAndSmall;

 public:
  DEVICE explicit Exchange(const launch_args &args) : args_(args) {}

  DEVICE void run() {
    if (start() == EXCHANGE_FOLLOWS_USHER && block_index() == 0 && thread_index() == 0)
      store_flag(&first_state()->ushers_leave, uint64_t{0});
    if (kMayVisit && kVisitsBeginEarly && thread_index() == 0)
      is_shut_out_ = begin_visit(first_state()) ? 0 : 1;
    const bool has_given_up = !advance_while_possible();
    if (!kMayVisit || thread_index() != 0) return;
    if (kVisitsBeginEarly) end_visit(first_state());
    if (has_given_up) take_back_buffers(first_state(), rank_count());
  }

 private:
  struct Sweep {
    bool has_advanced;
    bool has_work_left;
    bool is_hopeless;
  };

  DEVICE const exchange &all() const { return argument_anew(args_).exchange; }
  DEVICE heap_state *first_state() const { return reinterpret_cast<heap_state *>(all().heap); }

  DEVICE int rank_count() const { return argument_anew(args_).head.plan.rank_count; }

  DEVICE bool is_usher() const { return !kIsUsual && all().is_usher; }
  DEVICE bool pauses() const { return !kIsUsual && all().pauses; }
  DEVICE int start() const { return kIsUsual ? EXCHANGE_BEGINS : exchange_start(all().start); }

  DEVICE int parts() const {
    return is_usher() ? all().lane_count : all().entries[all().lane_count - 1].lane.end_block;
  }

  DEVICE bool has_other_parts() const { return !kIsUsual && parts() > block_count(); }

  // False if a wait was given up.
  DEVICE bool advance_while_possible() {
    ROLLED
    for (unsigned polls = 1;; polls++) {
      const Sweep found = sweep(polls % kPollsBetweenChecks == 0);
      if (found.is_hopeless) return false;
      // Block 0 has a sender if any has, whose data is then on its way.
      if (is_first_sweep_ && block_index() == 0 && start() == EXCHANGE_BEGINS) record();
      is_first_sweep_ = false;
      if (!found.has_work_left) return true;
      if (is_usher() && any_thread(load_flag(&first_state()->ushers_leave) != 0)) return true;
      if (found.has_advanced) {
        polls = 0;
      } else if (pauses()) {
        return true;
      } else {
        back_off(polls);
      }
    }
  }

  DEVICE void record() const {
    const exchange &given = all();
    ROLLED
    for (int i = thread_index(); i < given.lane_count; i += kThreads) {
      const lane own = given.entries[i].lane;
      char *heap = heap_seen_from(argument_anew(args_).head, given.heap, given.entries[0].lane.rank,
                                  own.rank);
      record_messages(reinterpret_cast<heap_state *>(heap),
                      own.kind == LANE_RECEIVES ? SIGNATURE_RECV : SIGNATURE_SEND, own.peer,
                      own.message_count,
                      [&](int j) { return given.entries[own.first_message + j].message.bytes; });
    }
    if (kIsUsual || !all().takes_turns) return;
    sync_block();
    show_history(first_state(), all().entries[0].lane.rank, thread_index(), kThreads);
  }

  // Moves `index` on to a part's lane, and returns which of that lane's blocks it is.
  DEVICE int find_lane(int part, int &index) const {
    if (is_usher()) {
      index = part;
      return 0;
    }
    while (part >= all().entries[index].lane.end_block) index++;
    return part - (index == 0 ? 0 : all().entries[index - 1].lane.end_block);
  }

  DEVICE Sweep sweep(bool consults_board) {
    Sweep found = {};
    int gone = kNobody;
    int index = 0;
    ROLLED
    for (int part = block_index(); kIsUsual ? part == block_index() : part < parts();
         part += block_count()) {
      const int block = find_lane(part, index);
      const Lane lane(args_, index, block);
      if (lane.own().kind == LANE_COPIES) {
        if (is_first_sweep_ && !is_usher() && start() != EXCHANGE_RESUMES) lane.copy_to_self();
        continue;
      }
      const bool advanced = visit(lane, block, found);
      if (!kIsUsual && all().takes_turns) tell_board(lane, block, advanced);
      found.has_advanced |= advanced;
      if (lane.has_ended(cursor_)) continue;
      found.has_work_left = true;
      if (consults_board && !advanced) found.is_hopeless |= gives_up(lane, part, gone);
    }
    if (consults_board || found.has_advanced) part_with_gone_peer_ = gone;
    return found;
  }

  // True if it has advanced.
  DEVICE bool visit(const Lane &lane, int block, Sweep &found) {
    const auto saved = [&](bool of_usher) {
      return &lane.state()->cursors[of_usher ? MAX_LANE_BLOCKS : block];
    };
    // Under way together with the cursor, rather than after it.
    uint32_t peer_was_at = lane.peers_position();
    if (is_first_sweep_) {
      const bool is_broken = load_flag(&lane.ranks_state()->broken) != 0;
      const bool follows = start() == EXCHANGE_FOLLOWS_USHER;
      cursor_ = start() == EXCHANGE_BEGINS ? lane.begin() : load(saved(follows));
      // After a wait has been given up, no peer's buffer may be touched again.
      if (any_thread(is_broken || is_shut_out_ != 0)) {
        found.is_hopeless = true;
        return false;
      }
    } else if (has_other_parts()) {
      cursor_ = load(saved(is_usher()));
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
    const bool is_needed_later = has_other_parts() || is_usher() || pauses();
    if (is_needed_later && (advanced || is_first_sweep_)) save(saved(is_usher()));
    return advanced;
  }

  static DEVICE lane_cursor load(const lane_cursor *saved) {
    const WordPair words = load_words(reinterpret_cast<const char *>(saved));
    return bit_cast<lane_cursor>(WordPair{anew(words.low), anew(words.high)});
  }

  DEVICE void save(lane_cursor *saved) const {
    sync_block();
    if (thread_index() == 0)
      store_words(reinterpret_cast<char *>(saved), bit_cast<WordPair>(cursor_));
    sync_block();
  }

  // Both ends close their gates before they look for work, so neither misses this.
  DEVICE void tell_board(const Lane &lane, int block, bool advanced) const {
    sync_block();
    if (thread_index() != 0) return;
    if (block == 0 && (advanced || pauses())) {
      Wait wait = lane.wait_at(cursor_);
      wait.peer = lane.own().peer;
      note_wait(lane.ranks_state(), lane.own().rank, rank_count(), wait,
                lane.has_ended(cursor_) ? 0 : ROUND_AT_GATE);
    }
    if (!advanced) return;
    board *board = lane.ranks_state()->board;
    full_fence();
    store_flag(&board->ranks[lane.own().rank].message_gate, 1U);
    store_flag(&board->ranks[lane.own().peer].message_gate, 1U);
  }

  // A peer's absence counts once nothing has advanced since it was last seen.
  DEVICE bool gives_up(const Lane &lane, int part, int &gone) const {
    Outlook outlook = Outlook::kHopeful;
    if (thread_index() == 0) {
      outlook = consult_board(lane.ranks_state(), lane.own().rank, rank_count(),
                              lane.wait_at(cursor_), part == part_with_gone_peer_);
    }
    if (any_thread(outlook == Outlook::kPeerGone) && gone == kNobody) gone = part;
    return any_thread(outlook == Outlook::kHopeless);
  }

  const launch_args &args_;
  lane_cursor cursor_ = {};
  bool is_first_sweep_ = true;
  uint32_t is_shut_out_ = 0;  // only thread 0 knows
  int part_with_gone_peer_ = kNobody;
};

// On the CPU one block has all parts, whatever the grid.
DEVICE void run_exchange(const launch_args &args) {
  if (kLanes == 1 || !args.head.is_usual) {
    Exchange<Known::kNothing>(args).run();
  } else if (args.exchange.has_only_small_messages) {
    Exchange<Known::kUsualAndSmall>(args).run();
  } else {
    Exchange<Known::kUsual>(args).run();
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
