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
#include "kernels/lane_end.h"
#include "kernels/overlap.h"

namespace {

// A cursor's step. From kNoticed on it counts chunks.
constexpr uint32_t kFresh = 0;
constexpr uint32_t kNoticed = 1;
constexpr uint32_t kAwaitsBlocks = ~2U;  // of its own end
constexpr uint32_t kAwaitsPeer = ~1U;

enum class Advance { kBlocked, kMade, kNeedsAllBlocks };

template <class End>
class Lane : public End {
  using End::kIsUsual;
  using End::kLoad;

 public:
  using End::all;
  using End::block;
  using End::blocks;
  using End::End;
  using End::head;
  using End::own;
  using End::peers_state;
  using End::ranks_state;
  using End::ring;
  using End::sends;
  using End::state;

  DEVICE bool follows_usher() const {
    return kLoad == Load::kAny && all().start == EXCHANGE_FOLLOWS_USHER;
  }

  DEVICE lane_cursor *saved_cursor(bool of_usher) const {
    return &state()->cursors[of_usher ? MAX_LANE_BLOCKS : block()];
  }

  DEVICE lane_cursor resume(bool from_usher) const {
    const WordPair words = load_words(reinterpret_cast<const char *>(saved_cursor(from_usher)));
    return bit_cast<lane_cursor>(WordPair{anew(words.low), anew(words.high)});
  }

  // Where this launch takes up the lane.
  DEVICE lane_cursor begin() const {
    if (kLoad == Load::kAny && all().start != EXCHANGE_BEGINS) return resume(follows_usher());
    const uint64_t progress = load_flag(&state()->progress);
    return {static_cast<uint32_t>(progress), static_cast<uint32_t>(progress >> 32), 0, kFresh};
  }

  DEVICE bool has_ended(lane_cursor cursor) const {
    return static_cast<int>(cursor.message) == message_count();
  }

  // A block that only waits for others of its own end needs nothing of the peer.
  DEVICE Wait wait_at(lane_cursor cursor) const {
    return {cursor.step == kAwaitsBlocks ? own().rank : own().peer, sends() ? WAIT_SEND : WAIT_RECV,
            cursor.position, has_ended(cursor) ? 0 : message_at(cursor).bytes};
  }

  DEVICE uint32_t peers_position() const {
    return static_cast<uint32_t>(load_flag(&state()->peers_position));
  }

  // As in overlap.h: the next kernel is admitted once the blocks at the lane's other end have room.
  // Only a usual launch without an usher tells of its start; for others, a message's end does.
  DEVICE void announce_start() const {
    if (may_overlap() && !follows_usher() && thread_index() == 0)
      add_to_counter(&peers_state()->peers_lead, share_of(message_count(), block(), blocks()));
  }

  DEVICE void admit_if_peer_has_started(lane_cursor cursor, uint64_t peers_lead) const {
    // A fraction is left while only some of a launch's blocks have started.
    const bool has_started =
        peers_lead % (1 << CALL_FRACTION_BITS) == 0 &&
        static_cast<int32_t>(peers_lead) >> CALL_FRACTION_BITS >= message_count();
    if (kLaunchesOverlap && cursor.message == 0 && has_started && !streams()) admit_next_kernel();
  }

  // The peer's position and lead.
  DEVICE WordPair news() const {
    return load_words(reinterpret_cast<const char *>(&state()->peers_position));
  }

  // The whole block calls this, with some earlier value of the peer's position.
  DEVICE Advance advance(lane_cursor &cursor, uint32_t &peer_was_at) const {
    const lane_message &message = message_at(cursor);
    const bool is_small =
        kLoad == Load::kAny ? message.bytes <= all().most_ring_bytes : kLoad == Load::kOneSmall;
    const uint32_t pairs =
        is_small ? 1 + ((static_cast<uint32_t>(message.bytes) + kPairPayload - 1) / kPairPayload)
                 : uint32_t{NOTICE_PAIRS};
    const lane_cursor next = {cursor.position + pairs, cursor.notices + (is_small ? 0 : 1),
                              cursor.message + 1, kFresh};
    if (kLoad != Load::kOneSmall && cursor.step >= kAwaitsBlocks)
      return close(cursor, next, is_small);
    if (sends() && cursor.step == kFresh && !ring_has_room(next.position, peer_was_at))
      return Advance::kBlocked;
    if (is_small) {
      if (!pass_words(message_at(cursor), cursor.position, pairs)) return Advance::kBlocked;
      return finish(cursor, next, true);
    }
    const uint32_t step = cursor.step;
    if (step == kFresh && block() == 0 && thread_index() == 0)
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

  // One thread calls this.
  DEVICE void record() const {
    record_messages(ranks_state(), own().kind == LANE_RECEIVES ? SIGNATURE_RECV : SIGNATURE_SEND,
                    own().peer, message_count(), [&](int i) { return End::message(i).bytes; });
  }

  // The whole block calls this, when it has long been blocked.
  DEVICE Outlook consult(lane_cursor cursor, bool seen_gone) const {
    Outlook outlook = Outlook::kHopeful;
    if (thread_index() == 0) {
      const Wait wait = wait_at(cursor);
      outlook = consult_board(ranks_state(), own().rank, head().plan.rank_count, wait.peer,
                              seen_gone, wait.sort, wait.place, wait.amount);
    }
    if (any_thread(outlook == Outlook::kHopeless)) return Outlook::kHopeless;
    return any_thread(outlook == Outlook::kPeerGone) ? Outlook::kPeerGone : Outlook::kHopeful;
  }

  DEVICE void copy_to_self() const {
    ROLLED
    for (int i = 0; i < own().message_count; i++) {
      const lane_message &message = End::message(i);
      copy_together(message.view, message.buffer, message.bytes, copiers(), {streams(), streams()});
    }
  }

 private:
  struct Notice {
    char *buffer;
    int blocks;
  };

  static constexpr uint32_t kChunkUnit = 4096;

  DEVICE bool is_usher() const { return !kIsUsual && all().is_usher; }
  DEVICE bool streams() const { return head().plan.streaming != 0; }
  DEVICE bool in_one_memory() const { return head().plan.one_memory != 0; }
  DEVICE bool may_overlap() const { return kLaunchesOverlap && in_one_memory(); }
  DEVICE int message_count() const { return kLoad == Load::kAny ? own().message_count : 1; }
  DEVICE bool is_last(lane_cursor cursor) const {
    return kLoad != Load::kAny || cursor.message + 1 == own().message_count;
  }

  // An usher passes small messages by itself.
  DEVICE int working_blocks() const { return is_usher() ? 1 : blocks(); }

  DEVICE const lane_message &message_at(lane_cursor cursor) const {
    return End::message(cursor.message);
  }

  DEVICE void hold_if_asked() const {
    if (!kIsUsual && all().hold_microseconds != 0 && own().rank == all().held_rank)
      hold(all().hold_microseconds);
  }

  DEVICE Copiers copiers() const {
    return {static_cast<uint32_t>((block() * kWarps) + warp_index()),
            static_cast<uint32_t>(blocks() * kWarps)};
  }

  DEVICE uint32_t ring_pairs() const { return head().layout.rings.stride / sizeof(WordPair); }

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

  // The first pair holds the size. A receiver that finds pairs missing starts again.
  DEVICE bool pass_words(const lane_message &message, uint32_t position, uint32_t pairs) const {
    constexpr int kBatch = kLoad == Load::kOneSmall ? 2 : (kLoadsInFlight + 1) / 2;
    const Share<uint32_t> share = pairs_of({block(), working_blocks()}, pairs - 1);
    const bool has_size = block() == 0 && thread_index() == kThreads - 1;
    char *words = ring();
    const auto bytes_at = [&](uint32_t pair) {
      return smaller(static_cast<uint32_t>(message.bytes) - (pair * kPairPayload), kPairPayload);
    };
    if (sends()) {
      if (has_size)
        store_words(words + in_ring(position), with_flag(message.bytes, ring_flag(position)));
      transfer<kBatch>(
          share,
          [&](uint32_t pair) {
            return load_user<uint8_t, kPairPayload>(message.buffer + (pair * kPairPayload),
                                                    bytes_at(pair));
          },
          [&](uint32_t pair, Payload payload) {
            store_words(words + in_ring(position + 1 + pair),
                        with_flag(bit_cast<uint64_t>(payload), ring_flag(position + 1 + pair)));
          });
      return true;
    }
    hold_if_asked();
    WordPair size = {};
    if (has_size) size = load_words(words + in_ring(position));
    bool complete = true;
    transfer<kBatch>(
        share, [&](uint32_t pair) { return load_words(words + in_ring(position + 1 + pair)); },
        [&](uint32_t pair, WordPair got) {
          if (flag_difference(got, ring_flag(position + 1 + pair)) != 0) {
            complete = false;
          } else {
            store_user<uint8_t>(message.buffer + (pair * kPairPayload), bytes_at(pair),
                                bit_cast<Payload>(payload_of(got)));
          }
        });
    if (has_size &&
        (flag_difference(size, ring_flag(position)) != 0 || !agrees(message, payload_of(size)))) {
      complete = false;
    }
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
    bool heard = !kVisitsBeginEarly || is_door_open(End::host_of_visit());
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
    if (may_visit) {
      hold_if_asked();
      copy_directly(message, theirs);
    }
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

  // A block that has no other part stays for a while, as coming back would take longer.
  static DEVICE bool is_soon_above(const uint64_t *mark, uint32_t value) {
    constexpr int kPolls = kIsUsual && kLanes > 1 ? 8 : 1;
    ROLLED
    for (int polls = 0; polls < kPolls; polls++) {
      if (!any_thread(load_flag(mark) <= value)) return true;
    }
    return false;
  }

  // Each block has a few slots in the inbox. Its mark counts the chunks that the other end has put
  // or taken, and is cleared after its last use.
  DEVICE bool pass_chunks(const lane_message &message, Notice theirs, lane_cursor &cursor) const {
    constexpr uint32_t kLeastDepth = 4;
    constexpr uint32_t kMostUnits = 16;
    hold_if_asked();
    const uint32_t window_units = all().window_bytes / kChunkUnit;
    const uint32_t couples =
        smaller<uint32_t>(smaller(blocks(), theirs.blocks), window_units / kLeastDepth);
    if (static_cast<uint32_t>(block()) >= couples) return true;
    const auto units = static_cast<uint32_t>((message.bytes + kChunkUnit - 1) / kChunkUnit);
    const uint32_t chunk_units = smaller(smaller(window_units / kLeastDepth / couples, kMostUnits),
                                         (units + couples - 1) / couples);
    const uint32_t depth = window_units / couples / chunk_units;
    const uint32_t chunks = (units + (couples * chunk_units) - 1) / (couples * chunk_units);
    const uint32_t chunk_bytes = chunk_units * kChunkUnit;
    const slots inbox = head().stage_layout.inbox;
    char *window = stage_of(head(), sends() ? own().peer : own().rank) + inbox.offset +
                   ((sends() ? own().rank : own().peer) * BANKS * inbox.stride);
    uint64_t *mark = &state()->marks[block()];
    ROLLED
    for (uint32_t chunk = cursor.step - kNoticed; chunk < chunks; chunk++, cursor.step++) {
      if (!sends() || chunk >= depth) {
        if (!is_soon_above(mark, chunk - (sends() ? depth : 0))) return false;
        acquire_fence();
      }
      const uint64_t at = uint64_t{(chunk * couples) + block()} * chunk_bytes;
      char *slot = window + ((((chunk % depth) * couples) + block()) * chunk_bytes);
      pass_chunk(message.buffer + at, slot, bytes_before(message.bytes, at, chunk_bytes));
      if (thread_index() == 0 && (sends() || chunk + depth < chunks)) {
        if (sends()) release_fence(in_one_memory());
        store_flag(&peers_state()->marks[block()], uint64_t{chunk} + 1);
      }
    }
    if (thread_index() == 0) store_flag(mark, uint64_t{0});
    return true;
  }

  // The last block to finish tells the peer, and then closes the message for all.
  DEVICE Advance finish(lane_cursor &cursor, lane_cursor next, bool is_small) const {
    bool closes = false;
    sync_block();
    if (thread_index() == 0) {
      if (!is_small) release_fence(in_one_memory());
      closes = is_last_of(&state()->finished_blocks, working_blocks());
      if (closes && !is_small && working_blocks() > 1) release_fence(in_one_memory());
      if (closes) store_flag(&peers_state()->peers_position, uint64_t{next.position});
    }
    cursor.step = working_blocks() == 1 || any_thread(closes) ? kAwaitsPeer : kAwaitsBlocks;
    close(cursor, next, is_small);
    return Advance::kMade;
  }

  // Until a large message's other end has finished, it may use this end's buffer and notice.
  DEVICE Advance close(lane_cursor &cursor, lane_cursor next, bool is_small) const {
    const uint64_t progress = (uint64_t{next.notices} << 32) | next.position;
    if (cursor.step == kAwaitsBlocks) {
      if (!is_last(cursor) && any_thread(load_flag(&state()->progress) != progress))
        return Advance::kBlocked;
    } else {
      if (!is_small && any_thread(static_cast<int32_t>(peers_position() - next.position) < 0))
        return Advance::kBlocked;
      if (!is_small) acquire_fence();
      if (thread_index() == 0) {
        if (!is_last(cursor) && working_blocks() > 1) release_fence(in_one_memory());
        store_flag(&state()->progress, progress);
        constexpr uint64_t kOneMessage = 1 << CALL_FRACTION_BITS;
        if (may_overlap()) add_to_counter(&state()->peers_lead, -kOneMessage);
        if (may_overlap() && (!kIsUsual || follows_usher()))
          add_to_counter(&peers_state()->peers_lead, kOneMessage);
      }
    }
    cursor = next;
    return Advance::kMade;
  }
};

}  // namespace

#endif
