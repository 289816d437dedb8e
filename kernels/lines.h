// LL128: a cache line ends in a flag and is written by one store, so that no fence is needed.
// A warp handles a tile, which is as many lines as its lanes cover.
#ifndef PARTCCL_KERNELS_LINES_H
#define PARTCCL_KERNELS_LINES_H

#include "kernels/reduce.h"
#include "kernels/user_memory.h"
#include "kernels/wait.h"

namespace {

// On a GPU a line's last lane holds only the flag, which keeps the others' data 16-byte aligned.
constexpr int kLanesPerLine = kLineBytes / kLanePartOfLine;
constexpr int kDataLanesPerLine = kLanesPerLine == 1 ? 1 : kLanesPerLine - 1;
constexpr int kLanePayload = kLanesPerLine == 1 ? kLineBytes - sizeof(uint64_t) : kLanePartOfLine;
constexpr uint32_t kLinesPerTile = kLanes / kLanesPerLine;
constexpr uint32_t kTileBytes = kLinesPerTile * kLineBytes;
constexpr uint32_t kTilePayload = kLinesPerTile * kDataLanesPerLine * kLanePayload;
static_assert(4 * kTilePayload >= 3 * kTileBytes, "the planner fills three quarters of a slot");

template <class Element>
class Lines {
  using Bits = typename Element::Bits;
  using Part = Pack<kLanePartOfLine>;
  using Tiles = Share<uint32_t>;
  static constexpr int kBatch = (kLoadsInFlight + 1) / 2;

 public:
  DEVICE Lines(const Rank &self, Workers workers, const uint64_t *scalars)
      : self_(self),
        scalars_(scalars),
        workers_(workers),
        two_shot_(self.plan.algorithm == ALGORITHM_LINES_TWO_SHOT) {}

  // One-shot: send everything to all, reduce everything.
  // Two-shot: send each slice to its owner, reduce and publish one's own, collect all.
  DEVICE void run(Steps steps) const {
    const int per_round = two_shot_ ? 2 : 1;
    const int rounds = static_cast<int>(self_.plan.rounds);
    ROLLED
    for (int round = steps.first > 0 ? (steps.first - 1) >> two_shot_ : 0; round < rounds;
         round++) {
      const int step = round * per_round;
      if (step >= steps.end) return;
      if (steps.has(step)) send(round);
      if (!two_shot_ && self_.may_skip_results()) return;
      if (steps.has(step + 1) && !reduce(round)) return;
      if (self_.may_skip_results()) return;
      if (two_shot_ && steps.has(step + 2) && !collect(round)) return;
    }
  }

 private:
  // The part of a user's buffer that goes through one slot.
  struct Slice {
    uint64_t start;
    uint32_t bytes;
  };

  DEVICE Slice slice_of(uint32_t round, int owner) const {
    const struct plan &plan = self_.plan;
    const uint64_t index = two_shot_ ? (uint64_t{round} * plan.rank_count) + owner : round;
    const uint64_t start = index * plan.slot_bytes;
    return {start, bytes_before(plan.bytes, start, plan.slot_bytes)};
  }

  DEVICE Tiles my_tiles() const {
    const int blocks = opaque(workers_.count);
    return {static_cast<uint32_t>((warp_index() * blocks) + workers_.index),
            static_cast<uint32_t>(blocks * kWarps),
            (self_.plan.slot_bytes + kTilePayload - 1) / kTilePayload};
  }

  static DEVICE bool holds_flag() { return lane_index() % kLanesPerLine == kLanesPerLine - 1; }

  static DEVICE uint32_t in_slot(uint32_t tile) {
    return (tile * kTileBytes) + (lane_index() * kLanePartOfLine);
  }

  static DEVICE uint32_t in_slice(uint32_t tile) {
    const int line = lane_index() / kLanesPerLine;
    const int data_lane = (line * kDataLanesPerLine) + (lane_index() % kLanesPerLine);
    return (tile * kTilePayload) + (data_lane * kLanePayload);
  }

  static DEVICE uint32_t lane_bytes(Slice slice, uint32_t tile) {
    const uint32_t at = in_slice(tile);
    if (at >= slice.bytes || (kLanesPerLine > 1 && holds_flag())) return 0;
    return smaller<uint32_t>(slice.bytes - at, kLanePayload);
  }

  DEVICE Part read_input(Slice slice, uint32_t tile) const {
    const auto payload = load_user<Bits, kLanePayload>(
        self_.call.send + slice.start + in_slice(tile), lane_bytes(slice, tile));
    Part part = {};
    __builtin_memcpy(&part, &payload, kLanePayload);
    return part;
  }

  DEVICE void write_output(Slice slice, uint32_t tile, const Part &part) const {
    if (!is_target(self_.plan, self_.call.rank)) return;
    Pack<kLanePayload> payload;
    __builtin_memcpy(&payload, &part, kLanePayload);
    store_user<Bits>(self_.call.recv + slice.start + in_slice(tile), lane_bytes(slice, tile),
                     payload);
  }

  // Writes a tile into this rank's slot in the heaps of `readers` ranks.
  DEVICE void post(slots region, uint32_t round, int first_reader, int readers, uint32_t tile,
                   Part part) const {
    if (holds_flag()) {
      const auto flag = self_.flag<uint64_t>(round);
      part.word[(kLanePartOfLine / 4) - 2] = static_cast<uint32_t>(flag);
      part.word[(kLanePartOfLine / 4) - 1] = static_cast<uint32_t>(flag >> 32);
    }
    ROLLED
    for (int reader = first_reader; reader < first_reader + readers; reader++) {
      store_line(self_.slot(self_.heap_of(reader), region, round, self_.call.rank), in_slot(tile),
                 part);
    }
  }

  // Each lane polls another flag. Data is read only afterwards, as the vendors' libraries do: they
  // rely on a line being written whole, but not on its being read whole.
  DEVICE bool await_tiles(const char *slots, uint32_t stride, int first_source, uint32_t sources,
                          Tiles tiles, uint32_t round) const {
    constexpr uint32_t kTilesAtOnce = kLanes / kLinesPerTile;
    const uint32_t line_end = ((lane_index() % kLinesPerTile) + 1) * kLineBytes;
    uint32_t source = lane_index() / kLinesPerTile;
    bool heard = true;
    ROLLED
    for (uint32_t tile = tiles.first; heard; source += kTilesAtOnce) {
      for (; source >= sources && tile < tiles.end; source -= sources) tile += tiles.stride;
      if (tile >= tiles.end) break;
      const auto *flag = reinterpret_cast<const uint64_t *>(
          slots + (((first_source + source) * stride) + (tile * kTileBytes) + line_end));
      heard = await(self_, first_source + static_cast<int>(source),
                    [&] { return load_flag(flag - 1) == self_.flag<uint64_t>(round); });
    }
    if (any_lane(!heard)) return false;
    order_after_flags();
    return true;
  }

  // Shares the warps among the slices. A tile falls to the same warp in every round and phase, so
  // that having heard of it once proves its previous use over.
  template <class Visit>
  DEVICE bool for_my_slices(Visit visit) const {
    const Tiles mine = my_tiles();
    const uint32_t slices = two_shot_ ? self_.plan.rank_count : 1;
    const uint32_t warps_per_slice = mine.stride < slices ? 1 : mine.stride / slices;
    ROLLED
    for (uint32_t job = mine.first; job < slices * warps_per_slice; job += mine.stride) {
      if (!visit(static_cast<int>(job % slices), Tiles{job / slices, warps_per_slice, mine.end})) {
        return false;
      }
    }
    return true;
  }

  DEVICE void send(uint32_t round) const {
    const slots region =
        two_shot_ ? anew(self_.layout.scattered_lines) : anew(self_.layout.published_lines);
    const int readers = two_shot_ ? 1 : self_.audience();
    for_my_slices([&](int owner, Tiles tiles) {
      const Slice slice = slice_of(round, owner);
      transfer<kBatch>(
          tiles, [&](uint32_t tile) { return read_input(slice, tile); },
          [&](uint32_t tile, const Part &part) {
            post(region, round, owner, readers, tile, part);
          });
      return true;
    });
  }

  DEVICE bool reduce(uint32_t round) const {
    self_.hold_if_asked();
    const slots region =
        two_shot_ ? anew(self_.layout.scattered_lines) : anew(self_.layout.published_lines);
    const char *inbox =
        self_.slot(two_shot_ ? self_.call.heap : self_.published(), region, round, 0);
    const Tiles mine = my_tiles();
    if (!await_tiles(inbox, region.stride, 0, self_.plan.rank_count, mine, round)) return false;
    const Slice slice = slice_of(round, 0);
    fold(
        Accumulator<Element, kLanePartOfLine>(self_.plan, scalars_), self_.plan.rank_count, mine,
        [&](uint32_t tile, int rank) -> decltype(auto) {
          return load_line(inbox, (rank * region.stride) + in_slot(tile));
        },
        [&](uint32_t tile, const Part &part) {
          if (two_shot_) {
            post(self_.layout.published_lines, round, 0, self_.audience(), tile, part);
          } else {
            write_output(slice, tile, part);
          }
        });
    return true;
  }

  DEVICE bool collect(uint32_t round) const {
    self_.hold_if_asked();
    const slots region = self_.layout.published_lines;
    const char *inbox = self_.slot(self_.published(), region, round, 0);
    return for_my_slices([&](int owner, Tiles tiles) {
      if (!await_tiles(inbox, region.stride, owner, 1, tiles, round)) return false;
      const Slice slice = slice_of(round, owner);
      transfer<kBatch>(
          tiles,
          [&](uint32_t tile) -> Part {
            return load_line(inbox, (owner * region.stride) + in_slot(tile));
          },
          [&](uint32_t tile, const Part &part) { write_output(slice, tile, part); });
      return true;
    });
  }

  const Rank &self_;
  const uint64_t *scalars_;
  Workers workers_;
  bool two_shot_;
};

}  // namespace

#endif
