// One allocation that holds all buffers of a rank between guard bytes, and knows what each of its
// bytes must be before and after the calls.
#ifndef PARTCCL_TEST_ARENA_H
#define PARTCCL_TEST_ARENA_H

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/driver.h"
#include "support/numbers.h"

// All but the last have the client's values. On the CPU, segments are neighbours from ncclMemAlloc.
enum class Memory : uint8_t {
  kPlain,
  kVirtual,
  kVirtualExportable,
  kPool,
  kPinned,
  kSegments,
  kNccl
};
constexpr unsigned kMemoryKinds = 7;

// On the CPU the client's kinds are all one.
std::vector<Memory> KindsOfMemory(const Driver &driver);
const char *NameOf(Memory memory);

// What covers a buffer, or parts of it.
struct Contents {
  // The repetition of `pattern` from `phase` on, as far as the buffer reaches.
  struct Piece {
    Bytes pattern;
    size_t phase;
    size_t offset;
    size_t bytes;
  };

  Contents() = default;
  Contents(Bytes pattern) : pieces{{std::move(pattern), 0, 0, SIZE_MAX}} {}
  void clear() { pieces.clear(); }

  std::vector<Piece> pieces;
};

struct Buffer {
  const char *role;
  const Format *format;
  size_t bytes;
  unsigned char filler;  // of its guards, and its poison
  Contents before;       // the rest is poison
  Contents after;        // the rest must not change
  bool checked = true;   // its guards always are

  // Offsets in the arena, set by Arena::Add. The guards lie between them and the data.
  size_t begin = 0;
  size_t data = 0;
  size_t end = 0;
};

// What is wrong in one buffer. Indices outside it are in its guards.
struct Damage {
  size_t buffer;
  ptrdiff_t first;
  ptrdiff_t last;
  size_t count;
  uint64_t got;  // at `first`
  uint64_t expected;
};

class Arena {
 public:
  Arena(Driver &driver, const Rank &rank, Memory memory)
      : driver_(driver), rank_(rank), memory_(memory) {}

  // Gives the buffer's index. It starts `offset` bytes past a multiple of 128.
  size_t Add(Buffer buffer, size_t offset);
  Buffer &operator[](size_t index) { return buffers_[index]; }
  const Buffer &operator[](size_t index) const { return buffers_[index]; }
  unsigned char *At(size_t offset) const;
  size_t bytes() const { return buffers_.empty() ? 0 : buffers_.back().end; }
  Memory memory() const { return memory_; }

  void Allocate();
  // Does nothing the second time.
  void Release();
  void Upload();
  // Does what Upload does. From its first use on, it and Inspect are fast, as they keep images.
  void Restore();
  std::vector<Damage> Inspect();

 private:
  size_t BufferAt(size_t offset) const;
  void Paint(size_t offset, size_t bytes, bool after, unsigned char *image) const;
  void Transfer(void *to, const void *from, size_t bytes) const;
  void Compare(size_t offset, size_t bytes, const unsigned char *expected,
               std::vector<Damage> &damages);
  bool is_cpu_segments() const { return memory_ == Memory::kSegments && !driver_.on_gpu(); }
  void FetchElement(Damage &damage);

  Driver &driver_;
  const Rank &rank_;
  Memory memory_;
  std::vector<Buffer> buffers_;
  client_buffer allocation_{};
  client_buffer image_before_{};
  Bytes image_after_;
  bool released_ = false;
};

#endif
