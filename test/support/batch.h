// The buffers of a list of calls, prepared beforehand and checked afterwards, so that the calls
// can be queued with nothing between them.
#ifndef PARTCCL_TEST_BATCH_H
#define PARTCCL_TEST_BATCH_H

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/arena.h"
#include "support/comm.h"
#include "support/invoke.h"
#include "support/oracle.h"

// float32 sums of these counts, out of place and in place by turns.
Calls Sums(const std::vector<size_t> &counts);
// A size for each algorithm of the default path.
Calls SmallToLarge();
// An all-reduce of any type, operator and alignment. Its size is 2^k bytes, one element more or
// less, or between that and 2^(k+1), for a k from `lowest` to `highest`.
Call RandomCall(Driver &driver, unsigned lowest, unsigned highest);
// Likewise, with any root and spelling. The size is that of the larger buffer.
Call RandomCall(Driver &driver, Operation operation, int ranks, unsigned lowest, unsigned highest);
Call RandomCollective(Driver &driver, int ranks, unsigned lowest, unsigned highest);

// Construction, Check and destruction are collective. They hold the barriers that keep a rank
// from allocating or freeing while a sibling's kernel may be waiting for it.
class Batch {
 public:
  Batch(Driver &driver, Calls calls, const std::function<Memory(int rank)> &memory_of);
  Batch(Driver &driver, Calls calls, Memory memory = Memory::kPlain);
  // In the memory that lets calls take this path.
  Batch(Driver &driver, Calls calls, const Path &path);
  ~Batch();
  Batch(const Batch &) = delete;
  Batch &operator=(const Batch &) = delete;

  size_t size() const { return calls_.size(); }
  const Call &operator[](size_t call) const { return calls_[call]; }
  Operands OperandsOf(const Rank &rank, size_t call) const;
  // Registers the buffers of the calls from `first` on, and gives the handle.
  void *Register(const Comm &comm, const Rank &rank, size_t first) const;
  // Makes a window of all buffers.
  ncclResult_t RegisterWindow(const Comm &comm, const Rank &rank, ncclWindow_t *window) const;

  // Does nothing for a rank that has no part in the call.
  ncclResult_t IssueFor(const Rank &rank, const Comm &comm, size_t call, size_t lane = 0);
  // For all ranks of this driver.
  ncclResult_t TryIssue(const Comm &comm, size_t call, size_t lane = 0);
  void Issue(const Comm &comm, size_t call, size_t lane = 0);
  void IssueAll(const Comm &comm);
  // Copies one call's buffers over those of a call of the same shape, in stream order. With it, the
  // data of many calls passes through one set of buffers.
  void Copy(size_t from, size_t to, size_t lane = 0);

  // Puts back this driver's inputs and poison.
  void Refill();
  // Likewise after Check, and faster for a batch that runs many times.
  void Restore();
  // Frees this driver's buffers ahead of the others'. No Check can follow.
  void Free();

  // Of this call's buffers, Check will look only at the guards.
  void Disregard(size_t call);
  // Check will expect this call's buffers as they were.
  void ExpectUntouched(size_t call);
  // Waits for the streams, and compares every byte: outputs, inputs and guards. False if this
  // driver found one wrong, which has then failed the test.
  bool Check();
  // After calls that have failed.
  void CheckOnlyGuards();

 private:
  // A call's buffers on one rank, by their indices in the arena.
  struct Slot {
    size_t output;
    size_t input;
    size_t bias;
    size_t last;  // the device scalar, if there is one
    uint64_t scalar;
    size_t input_start;  // in bytes, for a call in place
    size_t output_start;
  };
  struct Part {
    Arena arena;
    std::vector<Slot> slots;
  };

  void Lay(const Call &call, const CallData &data, const Rank &rank);
  std::string Describe(size_t call) const;
  std::string Damages(const Rank &rank, size_t limit);

  Driver &driver_;
  Calls calls_;
  std::vector<Part> parts_;               // by local rank
  std::vector<const char *> path_names_;  // by call, as is the next
  std::vector<std::string> notes_;
};

// Issues the calls and checks them, and that the communicator is healthy.
void RunCalls(Driver &driver, const Comm &comm, const Calls &calls);
void RunOnEveryPath(Driver &driver, const Calls &calls, const Settings &settings = {});
// Issues the calls from `first_call` on, which must soon fail, naming the rank. It may have sent
// its share of one call before it went, but never that of the next.
void ExpectLossOfLastRank(Driver &driver, const Comm &comm, Batch &batch, size_t first_call);

#endif
