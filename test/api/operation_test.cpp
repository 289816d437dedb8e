// Every operation, at every size, alignment and pace, alone and in groups.
#include <algorithm>
#include <deque>
#include <optional>

#include "support/job_test.h"

namespace {

constexpr size_t kKiB = 1024;

// Root, spelling and the use of buffers go round with `turn`.
Call Variant(const Driver &driver, Operation operation, size_t count, ncclDataType_t type,
             size_t turn) {
  Call call = CallOf(operation, count, static_cast<int>(turn % driver.size()), type);
  const uint64_t noise = Mix(turn, count);
  call.receiver = (call.root + 1) % driver.size();
  call.in_place = call.may_be_in_place() && noise % 3 == 0;
  call.null_if_unused = noise % 3 == 1;
  call.spelling = Spelling((noise >> 8U) % 3);
  return call;
}

// The count for which the larger buffer has `bytes`, of one-byte elements.
size_t CountFor(const Driver &driver, Operation operation, size_t bytes) {
  return CallOf(operation, 0).has_parts() ? bytes / driver.size() : bytes;
}

// Thresholds are near powers of two: of a rank's part where they are low, else of the whole.
Calls Sweep(const Driver &driver, Operation operation, size_t most_bytes) {
  Calls calls;
  const auto add = [&](size_t count) {
    calls.push_back(Variant(driver, operation, count, ncclUint8, calls.size()));
  };
  for (size_t bytes = 16; bytes <= 16 * kKiB; bytes *= 2) {
    for (const size_t count : {bytes - 1, bytes, bytes + 1}) add(count);
  }
  for (size_t bytes = most_bytes; bytes >= 32 * kKiB; bytes /= 2) {
    add(CountFor(driver, operation, bytes) + 1 - (calls.size() % 3));
  }
  return calls;
}

void RunIn(Driver &driver, const Comm &comm, const Calls &calls,
           const std::function<Memory(int rank)> &memory_of) {
  Batch batch(driver, calls, memory_of);
  batch.IssueAll(comm);
  batch.Check();
}

JOB_TEST(Operations, SizesInOneProcess, Threads(1), Threads(2), Grouped(3),
         Only(Needs::kFullRun, Grouped(8)), Threads(8, Streams::kGreenContexts)) {
  const size_t most = driver.Effort(32, 8, 1) * kKiB * kKiB / std::max(driver.size(), 2);
  for (const Path &path : {kDefaultPath, kStaged}) {
    const Comm comm(driver, path);
    for (const Operation operation : EveryOperation()) {
      RunCalls(driver, comm, Sweep(driver, operation, most));
    }
  }
}

JOB_TEST(Operations, SizesWithNoneSomeOrAllBuffersReachable, Processes(2),
         Only(Needs::kFullRun, Processes(3)), Only(Needs::kFullRun, MixedGrouped())) {
  const Comm comm(driver);
  const size_t most = driver.Effort(8, 2, 1) * kKiB * kKiB;
  for (const Operation operation : EveryOperation()) {
    RunCalls(driver, comm, Sweep(driver, operation, most));
    Calls large;
    for (size_t turn = 0; turn < 4; turn++) {
      const size_t count = CountFor(driver, operation, most >> turn) + turn;
      large.push_back(Variant(driver, operation, count, ncclInt8, turn));
    }
    for (const int unreachable : {-1, 0, driver.last_rank()}) {
      RunIn(driver, comm, large,
            [&](int rank) { return rank == unreachable ? Memory::kPlain : Memory::kNccl; });
    }
  }
}

JOB_TEST(Operations, ManyRoundsThroughScratch, Only(Needs::kFullRun, Processes(2)),
         Only(Needs::kGpu, Processes(8))) {
  const Comm comm(driver);
  const size_t bytes = (driver.on_gpu() ? 40 : 10) * kKiB * kKiB;
  for (const Operation operation : EveryOperation()) {
    const size_t count = (CountFor(driver, operation, bytes) / sizeof(float)) + 3;
    RunCalls(driver, comm, {Variant(driver, operation, count, ncclFloat32, size_t(operation))});
  }
}

JOB_TEST(Operations, EveryPathAndVariant, Threads(2), Grouped(3), Only(Needs::kFullRun, Grouped(8)),
         Processes(3)) {
  Calls calls;
  for (const Operation operation : EveryOperation()) {
    for (const size_t count : {0, 1, 3, 1031, 20011}) {
      for (size_t i = 0; i < driver.Effort(3, 3, 1); i++) {
        calls.push_back(Variant(driver, operation, count, ncclBfloat16, calls.size()));
      }
    }
  }
  RunOnEveryPath(driver, calls);
}

JOB_TEST(Operations, FewElementsOfEachSize, Grouped(2), Grouped(7)) {
  Calls calls;
  for (const Operation operation : EveryOperation()) {
    for (const ncclDataType_t type : {ncclInt8, ncclFloat16, ncclFloat32, ncclInt64}) {
      for (size_t count = 0; count <= driver.Effort(35, 35, 9); count++) {
        calls.push_back(Variant(driver, operation, count, type, calls.size()));
      }
    }
  }
  RunCalls(driver, Comm(driver), calls);
}

// The oracle has one rule for all of them, and the inputs are such that the order matters.
JOB_TEST(Operations, ReductionsGiveTheBitsOfAllReduce, Threads(1), Grouped(3),
         Only(Needs::kFullRun, Grouped(8))) {
  Calls calls;
  for (const Operation operation : EveryOperation()) {
    if (operation == Operation::kAllReduce || !CallOf(operation, 0).reduces()) continue;
    for (const ncclDataType_t type : EveryType()) {
      for (unsigned op = 0; op < kOpCount; op++) {
        for (const size_t count : {size_t{61}, driver.Effort(20011, 2053, 1031)}) {
          Call &call = calls.emplace_back(Variant(driver, operation, count, type, calls.size()));
          call.op = Op(op);
          call.values = Values::kAnyBits;
          call.period = driver.Effort(251, 127, 31);
        }
      }
    }
  }
  for (const Path &path : {kDefaultPath, kStaged}) RunCalls(driver, Comm(driver, path), calls);
}

// An odd count gives each rank's part yet another alignment.
JOB_TEST(Operations, EveryMisalignmentOfSourceAndTarget, Grouped(3)) {
  constexpr unsigned kShifts = 16;
  Calls calls;
  for (const Operation operation : EveryOperation()) {
    for (unsigned pair = 0; pair < kShifts * kShifts; pair++) {
      if (pair % driver.Effort(1, 1, 7) != 0) continue;
      // Each difference between the shifts meets each size.
      const size_t count = pair / kShifts == pair % 5 ? 40009 : 4099 >> (pair / kShifts % 3 * 3);
      Call &call = calls.emplace_back(Variant(driver, operation, count, ncclUint8, pair));
      call.in_place = false;
      call.input_shift = pair / kShifts;
      call.output_shift = (call.input_shift + pair) % kShifts;
    }
  }
  for (const Path &path : {kDefaultPath, kDirect, kStaged}) {
    RunCalls(driver, Comm(driver, path), calls);
  }
}

// Where data flows one way, nothing but the library keeps its source from overwriting scratch.
JOB_TEST(Operations, SourcesRunAheadOfASlowReaderAcrossTheWrap, Threads(3), Processes(3)) {
  constexpr int kSlow = 1;
  constexpr size_t kRun = 12;
  for (const Operation operation : {Operation::kBroadcast, Operation::kScatter, Operation::kReduce,
                                    Operation::kGather, Operation::kMessage}) {
    const bool root_reads = operation == Operation::kReduce || operation == Operation::kGather;
    Calls calls;
    for (size_t turn = 0; turn < driver.Effort(3, 3, 2) * kRun; turn++) {
      const size_t count =
          turn % kRun == kRun - 1 ? driver.Effort(300007, 300007, 70001) : 5 << (turn / kRun * 5);
      Call &call = calls.emplace_back(CallOf(operation, count, root_reads ? kSlow : 0));
      call.receiver = kSlow;
    }
    for (const unsigned bits : {31, 32}) {
      Settings settings = Hold(kSlow, 100);
      settings.emplace_back("PARTCCL_TEST_FIRST_EPOCH",
                            std::to_string((uint64_t{1} << bits) - (bits == 31 ? 5 : 17)));
      const Comm comm(driver, bits == 31 ? kDefaultPath : kStaged, settings);
      Batch batch(driver, calls);
      if (driver.drives(kSlow)) SleepMicroseconds(3000);
      batch.IssueAll(comm);
      batch.Check();
    }
  }
}

// nccl-tests makes these calls, and does not look at their results.
JOB_TEST(Operations, ExchangesWithOverlappingBuffersSucceed, Threads(1), Grouped(3), Processes(2)) {
  const Comm comm(driver);
  for (const size_t count : {5, 300007}) {
    const Call all_to_all = CallOf(Operation::kAlltoAll, count);
    Batch batch(driver, {all_to_all, all_to_all}, Memory::kNccl);
    MUST(driver.Together([&](const Rank &rank) {
      void *both = batch.OperandsOf(rank, 0).receive;
      return ncclAlltoAll(both, both, count, ncclFloat32, comm[rank], rank.streams[0]);
    }));
    MUST(driver.Together([&](const Rank &rank) {
      void *both = batch.OperandsOf(rank, 0).receive;
      const int next = (rank.number + 1) % driver.size();
      const int previous = (rank.number + driver.last_rank()) % driver.size();
      const Group group;
      MUST(ncclSend(both, count, ncclFloat32, next, comm[rank], rank.streams[0]));
      return ncclRecv(both, count, ncclFloat32, previous, comm[rank], rank.streams[0]);
    }));
    batch.Issue(comm, 1);
    batch.Disregard(0);
    batch.Check();
    MUST(comm.AsyncError());
  }
}

// Issues `count` calls in groups whose length differs from driver to driver, if `unevenly`.
void IssueInGroups(Driver &driver, size_t count, bool unevenly,
                   const std::function<void(size_t call)> &issue) {
  constexpr std::array<size_t, 4> kLengths = {SIZE_MAX, 1, 7, 33};
  const size_t index = driver.ranks()[0].number / driver.ranks().size();
  const size_t length = unevenly ? kLengths.at(index % kLengths.size()) : SIZE_MAX;
  for (size_t call = 0; call < count;) {
    const Group group;
    for (size_t i = 0; i < length && call < count; i++) issue(call++);
  }
}

JOB_TEST(Fusion, MixedCallsHoweverRanksGroupThem, Threads(4), Grouped(8), Processes(3),
         MixedGrouped(), Threads(1), Threads(8, Streams::kGreenContexts)) {
  const Comm comm(driver, kDefaultPath, Hold(driver.last_rank(), 5));
  for (const bool unevenly : {false, true}) {
    Calls calls;
    while (calls.size() < driver.Effort(200, 200, 70)) {
      const Call call = RandomCollective(driver, driver.size(), 0, calls.size() == 50 ? 18 : 12);
      if (call.operation != Operation::kAlltoAllv) calls.push_back(call);
    }
    Batch batch(driver, calls);
    IssueInGroups(driver, calls.size(), unevenly, [&](size_t call) { batch.Issue(comm, call); });
    batch.Check();
  }
}

// Calls that read and write random places of one buffer on each rank, and the oracle's copies of
// it.
class Workspace {
 public:
  Workspace(Driver &driver, size_t half_bytes);

  void Append(Call call);
  void Run(const Comm &comm, bool unevenly);

 private:
  struct Places {
    size_t input;
    size_t output;
  };

  Driver &driver_;
  size_t half_bytes_;
  std::vector<Bytes> before_;  // by rank, as is the next
  std::vector<Bytes> after_;
  Calls calls_;
  std::vector<std::vector<Places>> places_;  // by call and rank
};

Workspace::Workspace(Driver &driver, size_t half_bytes)
    : driver_(driver), half_bytes_(half_bytes), before_(driver.size(), Bytes(2 * half_bytes)) {
  for (Bytes &bytes : before_) {
    const uint64_t seed = driver.Random();
    for (size_t i = 0; i < bytes.size(); i++) bytes[i] = Mix(seed, i);
  }
  after_ = before_;
}

void Workspace::Append(Call call) {
  call.op = Op::kSum;
  call.in_place = call.null_if_unused = false;
  const size_t size = call.format().bytes;
  const size_t bytes = PortionOf(call, 0, driver_.size()).input_count * size;
  const size_t room = half_bytes_ - (call.has_parts() ? driver_.size() * call.bytes() : bytes);
  std::vector<Places> &places = places_.emplace_back();
  CallData data;
  for (const Bytes &memory : after_) {
    const size_t half = driver_.Random() % 2 * half_bytes_;
    const size_t input = half + (driver_.Random() % room / size * size);
    places.push_back({input, half_bytes_ - half + (driver_.Random() % room / size * size)});
    data.inputs.emplace_back(&memory[input], &memory[input + bytes]);
  }
  if (call.reduces()) data.result = ReduceAll(call, data);
  for (int rank = 0; rank < driver_.size(); rank++) {
    for (const Delivery &delivery : PortionOf(call, rank, driver_.size()).deliveries) {
      std::copy_n(SourceOf(call, data, delivery, rank).data() + (delivery.from * size),
                  delivery.count * size, &after_[rank][places[rank].output + (delivery.to * size)]);
    }
  }
  calls_.push_back(call);
}

void Workspace::Run(const Comm &comm, bool unevenly) {
  std::deque<Arena> arenas;
  driver_.ForEachRank([&](const Rank &rank) {
    Arena &arena = arenas.emplace_back(driver_, rank, Memory::kPlain);
    arena.Add({"workspace", &Format::Of(ncclUint8), 2 * half_bytes_, 0x30, before_[rank.number],
               after_[rank.number]},
              0);
    arena.Allocate();
    arena.Upload();
  });
  driver_.Barrier();
  IssueInGroups(driver_, calls_.size(), unevenly, [&](size_t call) {
    driver_.ForEachRank([&](const Rank &rank) {
      unsigned char *start = arenas[rank.local].At(arenas[rank.local][0].data);
      const auto [input, output] = places_[call][rank.number];
      MUST(Invoke(calls_[call], {start + input, start + output}, rank.number, driver_.size(),
                  comm[rank], rank.streams[0]));
    });
  });
  if (!driver_.Drain()) Abandon(SOURCE("hang"), "in a workspace");
  driver_.Barrier();
  driver_.ForEachRank([&](const Rank &rank) {
    for (const Damage &damage : arenas[rank.local].Inspect()) {
      ADD_FAILURE() << "rank " << rank.number << " has " << damage.count << " wrong bytes, from "
                    << damage.first << " to " << damage.last;
    }
    arenas[rank.local].Release();
  });
  driver_.Barrier();
}

JOB_TEST(Fusion, CallsThatShareBuffersKeepTheirOrder, Threads(1), Threads(4), Grouped(3),
         Processes(2)) {
  const Comm comm(driver, kDefaultPath, Hold(0, 5));
  for (size_t round = 0; round < driver.Effort(8, 8, 2); round++) {
    Workspace workspace(driver, round % 4 < 2 ? 5 * kKiB : 24 * kKiB);
    for (size_t call = 0; call < 40; call++) {
      const auto operation = Operation(driver.Random() % size_t(Operation::kMessage));
      workspace.Append(RandomCall(driver, operation, driver.size(), 6, 11));
    }
    workspace.Run(comm, round % 2 == 1);
  }
}

float Simulate(const Comm &comm, Batch &batch, size_t call) {
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  MUST(ncclGroupStart());
  batch.Issue(comm, call);
  MUST(ncclGroupSimulateEnd(&info));
  return info.estimatedTime;
}

// Only one driver simulates, so whatever it started would spoil the real call.
JOB_TEST(Simulation, StartsNothingAndGrowsWithSize, Grouped(2), Processes(2)) {
  const Comm comm(driver);
  for (const Operation operation : EveryOperation()) {
    SCOPED_TRACE(NameOf(operation));
    Calls calls = {CallOf(operation, 8), CallOf(operation, 100000), CallOf(operation, 8)};
    for (Call &call : calls) call.receiver = 1;
    Batch batch(driver, calls);
    if (driver.drives(0)) {
      const float small = Simulate(comm, batch, 0);
      EXPECT_GT(small, 0);
      EXPECT_GT(Simulate(comm, batch, 1), small);
    }
    for (const size_t call : {0, 1}) batch.ExpectUntouched(call);
    batch.Issue(comm, 2);
    batch.Check();
  }
}

}  // namespace
