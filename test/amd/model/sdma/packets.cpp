#include "sdma/packets.h"

namespace {

// SDMA_OP_*, and SDMA_ATOMIC_ADD64.
enum Opcode : uint8_t { kNop = 0, kCopy = 1, kFence = 5, kPollRegmem = 8, kAtomic = 10 };
constexpr uint32_t kAtomicAdd64 = 47;
// SDMA_PKT_COPY_LINEAR::kMaxSize_.
constexpr uint32_t kMostCopyBytes = 0x3fffe0;

uint32_t Field(uint32_t word, unsigned lowest, unsigned bits) {
  return (word >> lowest) & ((1U << bits) - 1);
}

uint64_t Pair(const uint32_t *words) {
  return words[0] | (uint64_t{words[1]} << 32U);
}

char *Address(const uint32_t *words) {
  return reinterpret_cast<char *>(Pair(words));
}

uint32_t CountWords(uint32_t header) {
  switch (Field(header, 0, 8)) {
    case kNop:
      return 1 + Field(header, 16, 14);
    case kCopy:
      return 7;
    case kFence:
      return 4;
    case kAtomic:
      return 8;
    default:
      return 1;
  }
}

const char *DecodeCopy(const uint32_t *words, std::deque<Packet> &packets) {
  if (words[0] != kCopy || words[2] != 0) return "a copy is not a plain linear one";
  if (words[1] >= kMostCopyBytes) return "a copy is too long";
  const Packet copy = {Packet::Kind::kCopy, Address(words + 5), words[1] + 1, Address(words + 3)};
  if (copy.to < copy.from + copy.bytes && copy.from < copy.to + copy.bytes) {
    return "a copy overlaps its source";
  }
  packets.push_back(copy);
  return nullptr;
}

const char *AddWrite(const Packet &write, std::deque<Packet> &packets) {
  if (reinterpret_cast<uintptr_t>(write.to) % write.bytes != 0) return "a write is not aligned";
  packets.push_back(write);
  return nullptr;
}

const char *DecodeOne(const uint32_t *words, std::deque<Packet> &packets) {
  switch (Field(words[0], 0, 8)) {
    case kNop:
      return nullptr;
    case kCopy:
      return DecodeCopy(words, packets);
    case kFence:
      if (words[0] != kFence) return "a fence has reserved bits set";
      return AddWrite({Packet::Kind::kFence, Address(words + 1), 4, nullptr, words[3]}, packets);
    case kAtomic:
      if (Field(words[0], 8, 17) != 0 || Field(words[0], 25, 7) != kAtomicAdd64) {
        return "an atomic is not a single 64-bit add";
      }
      return AddWrite({Packet::Kind::kAdd, Address(words + 1), 8, nullptr, Pair(words + 3)},
                      packets);
    case kPollRegmem:
      return "a poll packet would hold up the other peers of its queue";
    default:
      return "a packet has an unknown opcode";
  }
}

}  // namespace

const char *Decode(Ring ring, uint64_t begin, uint64_t end, std::deque<Packet> &packets) {
  for (uint64_t at = begin; at < end;) {
    const uint64_t position = at % ring.bytes;
    const uint32_t *words = ring.words + (position / sizeof *words);
    const uint64_t bytes = CountWords(words[0]) * sizeof *words;
    if (position + bytes > ring.bytes) return "a packet straddles the end of the ring";
    if (at + bytes > end) return "a packet runs past the write pointer";
    if (const char *fault = DecodeOne(words, packets)) return fault;
    at += bytes;
  }
  return nullptr;
}
