#include "support/arena.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "support/checks.h"

namespace {

constexpr size_t kGuardBytes = 128;

// Fills `out` with the endless repetition of `pattern`, from `phase` on.
void Repeat(const Bytes &pattern, size_t phase, size_t bytes, unsigned char *out) {
  const size_t start = phase % pattern.size();
  const size_t head = std::min(pattern.size() - start, bytes);
  size_t done = std::min(pattern.size(), bytes);
  std::memcpy(out, &pattern[start], head);
  std::memcpy(out + head, pattern.data(), done - head);
  for (; done < bytes; done *= 2) std::memcpy(out + done, out, std::min(done, bytes - done));
}

// Rounds down, so that the front guard has negative indices.
ptrdiff_t ElementAt(const Buffer &buffer, size_t offset) {
  const size_t size = buffer.format->bytes;
  if (offset >= buffer.data) return static_cast<ptrdiff_t>((offset - buffer.data) / size);
  return -static_cast<ptrdiff_t>((buffer.data - offset + size - 1) / size);
}

// Mappings come to lie side by side once the holes in the address space are full.
void *AllocateNeighbours(size_t bytes) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::set<char *> pieces;
  const auto starts_run = [&](char *first) {
    size_t offset = 0;
    while (offset < bytes && pieces.count(first + offset) != 0) offset += CLIENT_SEGMENT_BYTES;
    return offset >= bytes;
  };
  auto run = pieces.end();
  while (run == pieces.end()) {
    void *piece = nullptr;
    MUST(ncclMemAlloc(&piece, CLIENT_SEGMENT_BYTES));
    pieces.insert(static_cast<char *>(piece));
    run = std::find_if(pieces.begin(), pieces.end(), starts_run);
  }
  for (char *piece : pieces) {
    if (piece < *run || piece >= *run + bytes) MUST(ncclMemFree(piece));
  }
  return *run;
}

}  // namespace

std::vector<Memory> KindsOfMemory(const Driver &driver) {
  if (!driver.on_gpu()) return {Memory::kPlain, Memory::kNccl, Memory::kSegments};
  return {Memory::kPlain,   Memory::kNccl,   Memory::kVirtual,
          Memory::kPool,    Memory::kPinned, Memory::kVirtualExportable,
          Memory::kSegments};
}

const char *NameOf(Memory memory) {
  static constexpr std::array<const char *, kMemoryKinds> kNames = {
      "plain", "virtual", "exportable", "pool", "pinned", "segments", "ncclMemAlloc"};
  return kNames.at(static_cast<size_t>(memory));
}

size_t Arena::Add(Buffer buffer, size_t offset) {
  buffer.begin = bytes();
  buffer.data = buffer.begin + kGuardBytes + offset;
  buffer.end = (((buffer.data + buffer.bytes) / kGuardBytes) + 2) * kGuardBytes;
  buffers_.push_back(std::move(buffer));
  return buffers_.size() - 1;
}

unsigned char *Arena::At(size_t offset) const {
  return static_cast<unsigned char *>(allocation_.data) + offset;
}

void Arena::Allocate() {
  released_ = false;
  if (is_cpu_segments()) {
    allocation_.data = AllocateNeighbours(bytes());
    return;
  }
  if (memory_ == Memory::kNccl) {
    MUST(ncclMemAlloc(&allocation_.data, bytes()));
    return;
  }
  MUST(Client().allocate(client_memory(memory_), bytes(), rank_.streams.back(), &allocation_));
}

void Arena::Release() {
  if (std::exchange(released_, true)) return;
  if (image_before_.data != nullptr) MUST(Client().release(&image_before_, nullptr));
  if (is_cpu_segments()) {
    for (size_t done = 0; done < bytes(); done += CLIENT_SEGMENT_BYTES) MUST(ncclMemFree(At(done)));
    return;
  }
  if (memory_ == Memory::kNccl) {
    MUST(ncclMemFree(allocation_.data));
    return;
  }
  MUST(Client().release(&allocation_, rank_.streams.back()));
  MUST(Client().stream_synchronize(rank_.streams.back()));
}

void Arena::Upload() {
  for (size_t offset = 0; offset < bytes(); offset += Window::kBytes) {
    const size_t length = std::min(Window::kBytes, bytes() - offset);
    Paint(offset, length, false, driver_.window());
    Transfer(At(offset), driver_.window(), length);
  }
}

void Arena::Restore() {
  if (image_before_.data != nullptr) {
    Transfer(At(0), image_before_.data, bytes());
    return;
  }
  Upload();
  MUST(Client().allocate(CLIENT_MEMORY_PLAIN, bytes(), nullptr, &image_before_));
  Transfer(image_before_.data, At(0), bytes());
  image_after_.resize(bytes());
  Paint(0, bytes(), true, image_after_.data());
}

std::vector<Damage> Arena::Inspect() {
  std::vector<Damage> damages;
  Bytes painted(std::min(Window::kBytes, bytes()));
  for (size_t offset = 0; offset < bytes(); offset += Window::kBytes) {
    const size_t length = std::min(Window::kBytes, bytes() - offset);
    Transfer(driver_.window(), At(offset), length);
    if (image_after_.empty()) Paint(offset, length, true, painted.data());
    const unsigned char *expected = image_after_.empty() ? painted.data() : &image_after_[offset];
    if (std::memcmp(driver_.window(), expected, length) != 0) {
      Compare(offset, length, expected, damages);
    }
  }
  for (Damage &damage : damages) FetchElement(damage);
  return damages;
}

size_t Arena::BufferAt(size_t offset) const {
  const auto lies_before = [&](const Buffer &buffer) { return buffer.end <= offset; };
  return std::partition_point(buffers_.begin(), buffers_.end(), lies_before) - buffers_.begin();
}

void Arena::Paint(size_t offset, size_t bytes, bool after, unsigned char *image) const {
  const size_t stop = offset + bytes;
  const auto place = [&](size_t position) { return std::clamp(position, offset, stop) - offset; };
  for (size_t i = BufferAt(offset); i < buffers_.size() && buffers_[i].begin < stop; i++) {
    const Buffer &buffer = buffers_[i];
    const auto cover = [&](const Contents &contents) {
      for (const Contents::Piece &piece : contents.pieces) {
        const size_t start = buffer.data + piece.offset;
        const size_t first = place(start);
        const size_t end = place(start + std::min(piece.bytes, buffer.bytes - piece.offset));
        if (first == end || piece.pattern.empty()) continue;
        Repeat(piece.pattern, piece.phase + offset + first - start, end - first, image + first);
      }
    };
    std::memset(image + place(buffer.begin), buffer.filler,
                place(buffer.end) - place(buffer.begin));
    cover(buffer.before);
    if (after) cover(buffer.after);
  }
}

// On the stream that calls seldom use, so that buffers can be read while a call is stuck.
void Arena::Transfer(void *to, const void *from, size_t bytes) const {
  MUST(Client().copy(to, from, bytes, rank_.streams.back()));
  MUST(Client().stream_synchronize(rank_.streams.back()));
  driver_.Progress();
}

void Arena::Compare(size_t offset, size_t bytes, const unsigned char *expected,
                    std::vector<Damage> &damages) {
  const unsigned char *got = driver_.window();
  size_t index = BufferAt(offset);
  for (size_t at = offset; at < offset + bytes; at++) {
    if (at == buffers_[index].end) index++;
    const Buffer &buffer = buffers_[index];
    if (!buffer.checked && at >= buffer.data && at < buffer.data + buffer.bytes) {
      at = buffer.data + buffer.bytes - 1;
    } else if (got[at - offset] != expected[at - offset]) {
      const ptrdiff_t element = ElementAt(buffer, at);
      if (damages.empty() || damages.back().buffer != index) {
        damages.push_back({index, element, element, 1, 0, 0});
      }
      Damage &damage = damages.back();
      damage.count += element != damage.last ? 1 : 0;
      damage.last = element;
    }
  }
}

// An element can straddle two windows, so it is read again.
void Arena::FetchElement(Damage &damage) {
  const Buffer &buffer = buffers_[damage.buffer];
  const size_t size = buffer.format->bytes;
  const ptrdiff_t start =
      static_cast<ptrdiff_t>(buffer.data) + (damage.first * static_cast<ptrdiff_t>(size));
  const size_t offset = std::min<size_t>(std::max<ptrdiff_t>(start, 0), bytes() - size);
  Transfer(driver_.window(), At(offset), size);
  damage.got = buffer.format->Load(driver_.window(), 0);
  Paint(offset, size, true, driver_.window());
  damage.expected = buffer.format->Load(driver_.window(), 0);
}
