// One block's part in the messages that go one way between two ranks. Nothing here waits: it does
// what can be done, and its cursor says where to go on.
//
// A small message goes through a ring of flagged words in the receiver's heap. For a large one the
// two ends exchange notices. Then they share the copy between the users' buffers as far as they can
// reach them, or else pass chunks through the receiver's inbox, block to block.
#ifndef PARTCCL_KERNELS_LANE_H
#define PARTCCL_KERNELS_LANE_H

#include "kernels/door.h"
#include "kernels/header.h"

namespace {

// A cursor's step. From kNoticed on it counts chunks.
constexpr uint32_t kFresh = 0;
constexpr uint32_t kNoticed = 1;
constexpr uint32_t kAwaitsBlocks = ~2U;  // of its own end
constexpr uint32_t kAwaitsPeer = ~1U;

enum class Advance { kBlocked, kMade, kNeedsAllBlocks };

// What is known of an exchange. A usual one has a block for each part, and is the only launch.
enum class Known { kNothing, kUsual, kUsualAndSmall };

// It holds next to nothing, and reads the arguments afresh in each phase. Or else the compiler
// works out every phase's addresses ahead of the loops, and runs out of registers.
template <Known Facts>
class Lane {
  static constexpr bool kIsUsual = Facts != Known::kNothing;

 public:
  DEVICE Lane(const launch_args &args, int index, int block)
      : args_(args), index_(index), block_(block) {}

  DEVICE const lane &own() const { return all().entries[index()].lane; }
  DEVICE char *heap() const { return heap_of(own().rank); }
  DEVICE heap_state *ranks_state() const { return reinterpret_cast<heap_state *>(heap()); }
  DEVICE lane_state *state() const { return state_in(heap(), own().peer, sends()); }

  DEVICE lane_cursor begin() const {
    const uint64_t progress = load_flag(&state()->progress);
    return {static_cast<uint32_t>(progress), static_cast<uint32_t>(progress >> 32), 0, kFresh};
  }

  DEVICE bool has_ended(lane_cursor cursor) const { return cursor.message == own().message_count; }

  // A block that only waits for others of its own end needs nothing of the peer.
  DEVICE Wait wait_at(lane_cursor cursor) const {
    return {cursor.step == kAwaitsBlocks ? own().rank : own().peer, sends() ? WAIT_SEND : WAIT_RECV,
            cursor.position, has_ended(cursor) ? 0 : message_at(cursor).bytes};
  }

  DEVICE uint32_t peers_position() const {
    return static_cast<uint32_t>(load_flag(&state()->peers_position));
  }

  // The whole block calls this, with some earlier value of that.
  DEVICE Advance advance(lane_cursor &cursor, uint32_t &peer_was_at) const {
    const lane_message &message = message_at(cursor);
    const bool is_small = Facts == Known::kUsualAndSmall || message.bytes <= all().most_ring_bytes;
    const uint32_t pairs =
        is_small ? 1 + ((static_cast<uint32_t>(message.bytes) + kPairPayload - 1) / kPairPayload)
                 : uint32_t{NOTICE_PAIRS};
    const lane_cursor next = {cursor.position + pairs, cursor.notices + (is_small ? 0 : 1),
                              cursor.message + 1, kFresh};
    if (cursor.step >= kAwaitsBlocks) return close(cursor, next, is_small);
    if (sends() && cursor.step == kFresh && !ring_has_room(next.position, peer_was_at))
      return Advance::kBlocked;
    if (is_small) {
      if (!pass_words(message_at(cursor), cursor.position, pairs)) return Advance::kBlocked;
      return finish(cursor, next, true);
    }
    const uint32_t step = cursor.step;
    if (step == kFresh && block_ == 0 && thread_index() == 0)
      give_notice(message_at(cursor), cursor);
    if (step == kFresh) cursor.step = kNoticed;
    Notice theirs = {};
    if (!hear_notice(message_at(cursor), cursor, theirs)) {
      return step == kFresh ? Advance::kMade : Advance::kBlocked;
    }
    if (is_usher() && blocks() > 1) return Advance::kNeedsAllBlocks;
    if (message_at(cursor).view != nullptr || theirs.buffer != nullptr) {
      if (!visit_peer(message_at(cursor), theirs)) return Advance::kBlocked;
    } else if (!pass_chunks(message_at(cursor), theirs, cursor)) {
      return cursor.step != step ? Advance::kMade : Advance::kBlocked;
    }
    return finish(cursor, next, false);
  }

  DEVICE void copy_to_self() const {
    ROLLED
    for (int i = 0; i < own().message_count; i++) {
      const lane_message &message = all().entries[own().first_message + i].message;
      copy_together(message.view, message.buffer, message.bytes, copiers(), {streams(), streams()});
    }
  }

 private:
  struct Notice {
    char *buffer;
    int blocks;
  };

  static constexpr uint32_t kChunkUnit = 4096;

  DEVICE int index() const { return kIsUsual ? anew(index_) : opaque(index_); }
  DEVICE bool is_usher() const { return !kIsUsual && all().is_usher; }
  DEVICE const launch_head &head() const { return argument_anew(args_).head; }
  DEVICE const exchange &all() const { return argument_anew(args_).exchange; }
  DEVICE bool sends() const { return own().kind == LANE_SENDS; }
  DEVICE bool streams() const { return head().plan.streaming != 0; }
  DEVICE bool in_one_memory() const { return head().plan.one_memory != 0; }

  DEVICE int blocks() const {
    return own().end_block - (index() == 0 ? 0 : all().entries[index() - 1].lane.end_block);
  }

  // An usher passes small messages by itself.
  DEVICE int working_blocks() const { return is_usher() ? 1 : blocks(); }

  DEVICE char *heap_of(int rank) const {
    return heap_seen_from(head(), all().heap, all().entries[0].lane.rank, rank);
  }

  DEVICE const lane_message &message_at(lane_cursor cursor) const {
    return all().entries[own().first_message + cursor.message].message;
  }

  DEVICE void hold_if_asked() const {
    if (!kIsUsual && all().hold_microseconds != 0 && own().rank == all().held_rank)
      hold(all().hold_microseconds);
  }

  DEVICE Copiers copiers() const {
    return {static_cast<uint32_t>((block_ * kWarps) + warp_index()),
            static_cast<uint32_t>(blocks() * kWarps)};
  }

  DEVICE lane_state *state_in(char *heap, int peer, bool of_sender) const {
    return reinterpret_cast<lane_state *>(heap + head().layout.lanes) + ((2 * peer) + of_sender);
  }

  DEVICE lane_state *peers_state() const {
    return state_in(heap_of(own().peer), own().rank, !sends());
  }

  DEVICE uint32_t ring_pairs() const { return head().layout.rings.stride / sizeof(WordPair); }

  DEVICE char *ring() const {
    const slots rings = head().layout.rings;
    return sends() ? heap_of(own().peer) + rings.offset + (own().rank * rings.stride)
                   : heap() + rings.offset + (own().peer * rings.stride);
  }

  DEVICE uint32_t in_ring(uint32_t position) const {
    return (position & (ring_pairs() - 1)) * sizeof(WordPair);
  }

  // Every pair is written in every lap, so an old flag never matches.
  DEVICE uint32_t ring_flag(uint32_t position) const { return position | (ring_pairs() - 1); }

  DEVICE bool ring_has_room(uint32_t end, uint32_t &peer_was_at) const {
    const auto is_full = [&] {
      return static_cast<int32_t>(end - peer_was_at) > static_cast<int32_t>(ring_pairs());
    };
    if (is_full()) peer_was_at = peers_position();
    return !any_thread(is_full());
  }

  DEVICE bool agrees(const lane_message &message, uint64_t their_bytes) const {
    if (LIKELY(their_bytes == message.bytes)) return true;
    const uint32_t kinds[] = {SIGNATURE_RECV, SIGNATURE_SEND};
    report_mismatch(ranks_state(), own().rank, head().plan.rank_count,
                    {message.bytes, sends() ? kinds[1] : kinds[0]}, own().peer,
                    {their_bytes, sends() ? kinds[0] : kinds[1]});
    return false;
  }

  // Pair 0 holds the size. A receiver that finds pairs missing starts again.
  DEVICE bool pass_words(const lane_message &message, uint32_t position, uint32_t pairs) const {
    constexpr int kBatch = (kLoadsInFlight + 1) / 2;
    const Share<uint32_t> share = pairs_of({block_, working_blocks()}, pairs);
    char *words = ring();
    const auto user_offset = [](uint32_t pair) { return (pair - 1) * kPairPayload; };
    const auto bytes_at = [&](uint32_t pair) {
      return bytes_before(message.bytes, user_offset(pair), kPairPayload);
    };
    if (sends()) {
      transfer<kBatch>(
          share,
          [&](uint32_t pair) {
            if (pair == 0) return message.bytes;
            return bit_cast<uint64_t>(load_user<uint8_t, kPairPayload>(
                message.buffer + user_offset(pair), bytes_at(pair)));
          },
          [&](uint32_t pair, uint64_t payload) {
            store_words(words + in_ring(position + pair),
                        with_flag(payload, ring_flag(position + pair)));
          });
      return true;
    }
    hold_if_asked();
    bool complete = true;
    transfer<kBatch>(
        share, [&](uint32_t pair) { return load_words(words + in_ring(position + pair)); },
        [&](uint32_t pair, WordPair got) {
          if (flag_difference(got, ring_flag(position + pair)) != 0) {
            complete = false;
          } else if (pair == 0) {
            complete &= agrees(message, payload_of(got));
          } else {
            store_user<uint8_t>(message.buffer + user_offset(pair), bytes_at(pair),
                                bit_cast<Payload>(payload_of(got)));
          }
        });
    return !any_thread(!complete);
  }

  // The sender's notice lies in the ring, and the receiver's in the sender's clearance.
  DEVICE char *notice_pair(lane_cursor cursor, int pair, bool senders) const {
    if (senders) return ring() + in_ring(cursor.position + pair);
    lane_state *of_sender = sends() ? state() : peers_state();
    return reinterpret_cast<char *>(of_sender->clearance) + (pair * sizeof(WordPair));
  }

  DEVICE uint32_t notice_flag(lane_cursor cursor, int pair, bool senders) const {
    return senders ? ring_flag(cursor.position + pair) : cursor.notices + 1;
  }

  DEVICE void give_notice(const lane_message &message, lane_cursor cursor) const {
    const uint64_t fields[NOTICE_PAIRS] = {message.bytes, bit_cast<uint64_t>(message.view),
                                           static_cast<uint64_t>(blocks())};
    release_earlier_kernels();
    UNROLLED
    for (int i = 0; i < NOTICE_PAIRS; i++) {
      store_words(notice_pair(cursor, i, sends()),
                  with_flag(fields[i], notice_flag(cursor, i, sends())));
    }
  }

  DEVICE bool hear_notice(const lane_message &message, lane_cursor cursor, Notice &notice) const {
    WordPair fields[NOTICE_PAIRS];
    UNROLLED
    for (int i = 0; i < NOTICE_PAIRS; i++) fields[i] = load_words(notice_pair(cursor, i, !sends()));
    bool heard = true;
    UNROLLED
    for (int i = 0; i < NOTICE_PAIRS; i++) {
      heard = heard && flag_difference(fields[i], notice_flag(cursor, i, !sends())) == 0 &&
              (i > 0 || agrees(message, payload_of(fields[i])));
    }
    if (any_thread(!heard)) return false;
    acquire_fence();
    notice = {anew(bit_cast<char *>(payload_of(fields[1]))),
              anew(static_cast<int>(payload_of(fields[2])))};
    return true;
  }

  DEVICE bool visit_peer(const lane_message &message, Notice theirs) const {
    const bool may_visit = kVisitsBeginEarly || begin_visit(ranks_state());
    hold_if_asked();
    if (may_visit) copy_directly(message, theirs);
    if constexpr (!kVisitsBeginEarly) {
      sync_block();
      end_visit(ranks_state());
    }
    return may_visit;
  }

  // The sender pushes the front, and the receiver pulls the rest, each as it has blocks.
  DEVICE void copy_directly(const lane_message &message, Notice theirs) const {
    const bool pushes = (sends() ? theirs.buffer : message.view) != nullptr;
    const bool pulls = (sends() ? message.view : theirs.buffer) != nullptr;
    uint64_t pushed = pushes ? message.bytes : 0;
    if (pushes && pulls) {
      const uint32_t share =
          256U * (sends() ? blocks() : theirs.blocks) / (blocks() + theirs.blocks);
      pushed = message.bytes * share / 256 / kChunkUnit * kChunkUnit;
    }
    const uint64_t start = sends() ? 0 : pushed;
    const uint64_t end = sends() ? pushed : message.bytes;
    if (start == end) return;
    copy_together((sends() ? theirs.buffer : message.buffer) + start,
                  (sends() ? message.buffer : theirs.buffer) + start, end - start, copiers(),
                  {streams(), streams()});
  }

  DEVICE void pass_chunk(char *in_buffer, char *slot, uint32_t bytes) const {
    copy_together(sends() ? slot : in_buffer, sends() ? in_buffer : slot, bytes,
                  {static_cast<uint32_t>(warp_index()), kWarps},
                  {sends() && streams(), !sends() && streams()});
    sync_block();
  }

  // Each block has a few slots in the inbox. Its mark counts the chunks that the other end has put
  // or taken, and is cleared after its last use.
  DEVICE bool pass_chunks(const lane_message &message, Notice theirs, lane_cursor &cursor) const {
    constexpr uint32_t kLeastDepth = 4;
    constexpr uint32_t kMostUnits = 16;
    hold_if_asked();
    const uint32_t window_units = all().window_bytes / kChunkUnit;
    const uint32_t blocks =
        smaller<uint32_t>(smaller(this->blocks(), theirs.blocks), window_units / kLeastDepth);
    if (static_cast<uint32_t>(block_) >= blocks) return true;
    const auto units = static_cast<uint32_t>((message.bytes + kChunkUnit - 1) / kChunkUnit);
    const uint32_t chunk_units = smaller(smaller(window_units / kLeastDepth / blocks, kMostUnits),
                                         (units + blocks - 1) / blocks);
    const uint32_t depth = window_units / blocks / chunk_units;
    const uint32_t chunks = (units + (blocks * chunk_units) - 1) / (blocks * chunk_units);
    const uint32_t chunk_bytes = chunk_units * kChunkUnit;
    const slots inbox = head().stage_layout.inbox;
    char *window = stage_of(head(), sends() ? own().peer : own().rank) + inbox.offset +
                   ((sends() ? own().rank : own().peer) * BANKS * inbox.stride);
    uint64_t *mark = &state()->marks[block_];
    ROLLED
    for (uint32_t chunk = cursor.step - kNoticed; chunk < chunks; chunk++, cursor.step++) {
      if (!sends() || chunk >= depth) {
        if (any_thread(load_flag(mark) + (sends() ? depth : 0) <= chunk)) return false;
        acquire_fence();
      }
      const uint64_t at = uint64_t{(chunk * blocks) + block_} * chunk_bytes;
      char *slot = window + ((((chunk % depth) * blocks) + block_) * chunk_bytes);
      pass_chunk(message.buffer + at, slot, bytes_before(message.bytes, at, chunk_bytes));
      if (thread_index() == 0 && (sends() || chunk + depth < chunks)) {
        if (sends()) release_fence(in_one_memory());
        store_flag(&peers_state()->marks[block_], uint64_t{chunk} + 1);
      }
    }
    if (thread_index() == 0) store_flag(mark, uint64_t{0});
    return true;
  }

  // The last block to finish tells the peer, and then closes the message for all.
  DEVICE Advance finish(lane_cursor &cursor, lane_cursor next, bool is_small) const {
    bool is_last = false;
    sync_block();
    if (thread_index() == 0) {
      if (!is_small) release_fence(in_one_memory());
      is_last = is_last_of(&state()->finished_blocks, working_blocks());
      if (is_last && !is_small && working_blocks() > 1) release_fence(in_one_memory());
      if (is_last) store_flag(&peers_state()->peers_position, uint64_t{next.position});
    }
    cursor.step = working_blocks() == 1 || any_thread(is_last) ? kAwaitsPeer : kAwaitsBlocks;
    close(cursor, next, is_small);
    return Advance::kMade;
  }

  // Until a large message's other end has finished, it may use this end's buffer and notice.
  DEVICE Advance close(lane_cursor &cursor, lane_cursor next, bool is_small) const {
    const uint64_t progress = (uint64_t{next.notices} << 32) | next.position;
    if (cursor.step == kAwaitsBlocks) {
      if (!has_ended(next) && any_thread(load_flag(&state()->progress) != progress))
        return Advance::kBlocked;
    } else {
      if (!is_small && any_thread(static_cast<int32_t>(peers_position() - next.position) < 0))
        return Advance::kBlocked;
      if (!is_small) acquire_fence();
      if (thread_index() == 0) {
        if (!has_ended(next) && working_blocks() > 1) release_fence(in_one_memory());
        store_flag(&state()->progress, progress);
      }
    }
    cursor = next;
    return Advance::kMade;
  }

  const launch_args &args_;
  int index_;
  int block_;
};

}  // namespace

#endif
