// How messages are sorted into waves and lanes, over seeded random groups.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <tuple>
#include <vector>

extern "C" {
#include "coll/lanes.h"
}

namespace {

constexpr uint32_t kMostRingBytes = 32 << 10;
constexpr unsigned kSeeds = 100;

using Group = std::vector<std::vector<message>>;  // by rank
using LaneName = std::tuple<int, int, int>;       // the rank, its peer, and the kind
// A message's two ends have the same buffer, which no other message has.
using Lanes = std::map<LaneName, std::deque<char *>>;

Group MatchedGroup(std::mt19937 &random) {
  Group group(2 + (random() % (random() % 4 == 0 ? MAX_RANKS - 1 : 8)));
  const size_t hubs = random() % 2 ? group.size() : 1;
  for (uintptr_t left = 1 + (random() % 1500); left > 0; left--) {
    int sender = static_cast<int>(random() % hubs);
    int receiver = static_cast<int>(random() % group.size());
    if (random() % 2) std::swap(sender, receiver);
    const uint64_t bytes = (uint64_t{random()} << 7U) >> (random() % 40);
    group[sender].push_back({reinterpret_cast<char *>(left), bytes, receiver, true});
    group[receiver].push_back({reinterpret_cast<char *>(left), bytes, sender, false});
  }
  // Only the order within a lane is agreed on.
  for (std::vector<message> &messages : group) {
    const int first = static_cast<int>(random() % group.size());
    std::vector<message> ordered;
    for (const bool leads : {true, false}) {
      for (const message &one : messages) {
        if ((one.sends == (one.peer >= first)) == leads) ordered.push_back(one);
      }
    }
    messages = ordered;
  }
  return group;
}

// Neighbouring ranks share launches, and each run of them gives a list of waves.
std::vector<std::vector<exchange>> CutIntoWaves(const Group &group, int room,
                                                std::mt19937 &random) {
  const int ranks = static_cast<int>(group.size());
  std::vector<std::vector<exchange>> streams;
  for (int rank = 0; rank < ranks;) {
    const int most = random() % 2 ? 2 : MAX_MESSAGES_PER_LAUNCH / 2;
    const int end = std::min(ranks, rank + 1 + static_cast<int>(random() % most));
    std::vector<routed_message> routed;
    for (; rank < end; rank++) {
      const size_t before = routed.size();
      routed.resize(before + group[rank].size());
      routed.resize(before + lanes_route(group[rank].data(), static_cast<int>(group[rank].size()),
                                         rank, ranks, routed.data() + before));
    }
    const int count = static_cast<int>(routed.size());
    lanes_order(routed.data(), count);
    std::vector<exchange> &waves = streams.emplace_back();
    for (int done = 0; done < count;) {
      const int size = lanes_wave_size(&routed[done], count - done);
      EXPECT_TRUE(size > 0 && size <= MAX_MESSAGES_PER_LAUNCH);
      if (size == 0) break;
      waves.emplace_back().most_ring_bytes = kMostRingBytes;
      lanes_fill(&routed[done], size, room, &waves.back());
      done += size;
    }
  }
  return streams;
}

template <class Check>
void ForManyGroups(Check check) {
  for (unsigned seed = 0; seed < kSeeds && !testing::Test::HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Group group = MatchedGroup(random);
    const int room = 1 + static_cast<int>(random() % (MAX_BLOCKS >> (random() % 8)));
    check(group, CutIntoWaves(group, room, random), room);
  }
}

void AddWave(const exchange &wave, Lanes &lanes) {
  for (int i = 0; i < wave.lane_count; i++) {
    const lane own = wave.entries[i].lane;
    for (int j = own.first_message; j < own.first_message + own.message_count; j++) {
      const lane_message &one = wave.entries[j].message;
      EXPECT_EQ(one.view, own.kind == LANE_COPIES ? one.buffer : nullptr);
      lanes[{own.rank, own.peer, own.kind}].push_back(one.buffer);
    }
  }
}

TEST(Lanes, HoldEveryMessageOnceAndInOrder) {
  ForManyGroups([](const Group &group, const auto &streams, int) {
    Lanes issued;
    for (int rank = 0; rank < static_cast<int>(group.size()); rank++) {
      for (const message &one : group[rank]) {
        const int sending = one.peer == rank ? LANE_COPIES : LANE_SENDS;
        if (one.sends || one.peer != rank)
          issued[{rank, one.peer, one.sends ? sending : LANE_RECEIVES}].push_back(one.buffer);
      }
    }
    Lanes launched;
    for (const std::vector<exchange> &waves : streams) {
      for (const exchange &wave : waves) AddWave(wave, launched);
    }
    EXPECT_TRUE(launched == issued);
  });
}

// Ends the messages that are first in their lanes at both ends.
void EndMatches(Lanes &running) {
  for (auto &[name, buffers] : running) {
    const auto [rank, peer, kind] = name;
    if (kind == LANE_COPIES) buffers.clear();
    const auto receiver = running.find({peer, rank, LANE_RECEIVES});
    if (kind != LANE_SENDS || receiver == running.end()) continue;
    for (; !buffers.empty() && !receiver->second.empty(); buffers.pop_front()) {
      EXPECT_TRUE(buffers.front() == receiver->second.front());
      receiver->second.pop_front();
    }
  }
}

bool HasEnded(const exchange &wave, Lanes &running) {
  return std::all_of(wave.entries, wave.entries + wave.lane_count, [&](const auto &entry) {
    return running[{entry.lane.rank, entry.lane.peer, entry.lane.kind}].empty();
  });
}

TEST(Lanes, WavesEndEvenIfEverySendWaitsForItsReceive) {
  ForManyGroups([](const Group &, const auto &streams, int) {
    std::vector<size_t> started(streams.size());
    Lanes running;
    for (bool has_started_one = true; has_started_one; EndMatches(running)) {
      has_started_one = false;
      for (size_t i = 0; i < streams.size(); i++) {
        if (started[i] == streams[i].size()) continue;
        if (started[i] > 0 && !HasEnded(streams[i][started[i] - 1], running)) continue;
        AddWave(streams[i][started[i]++], running);
        has_started_one = true;
      }
    }
    for (const auto &[name, buffers] : running) EXPECT_TRUE(buffers.empty());
  });
}

TEST(Lanes, HaveABlockEachAndShareTheRestOfTheRoom) {
  ForManyGroups([](const Group &, const auto &streams, int room) {
    for (const std::vector<exchange> &waves : streams) {
      for (const exchange &wave : waves) {
        int end = 0;
        for (int i = 0; i < wave.lane_count; end = wave.entries[i++].lane.end_block) {
          const int blocks = wave.entries[i].lane.end_block - end;
          EXPECT_TRUE(blocks >= 1 && blocks <= MAX_LANE_BLOCKS) << blocks;
        }
        EXPECT_LE(end, std::max<int>(room, wave.lane_count));
      }
    }
  });
}

}  // namespace
