// The right bits for every type, operator, size and alignment, on every path.
#include "support/job_test.h"

namespace {

// Each size meets each type and operator as `rotation` goes round.
Calls TypeMatrix(const std::vector<size_t> &counts, size_t period, size_t rotation) {
  Calls calls;
  for (const ncclDataType_t type : EveryType()) {
    for (unsigned op = 0; op < kOpCount; op++) {
      for (const bool in_place : {false, true}) {
        const size_t count = counts[(calls.size() + rotation) % counts.size()];
        calls.push_back({count, type, Op(op), in_place, Alignment::kLine, Values::kAnyBits});
        calls.back().period = period;
      }
    }
  }
  return calls;
}

JOB_TEST(Values, EveryTypeOperatorAndPath, Threads(1), Threads(2), Grouped(3), Grouped(5),
         Threads(8, Streams::kGreenContexts), Processes(2)) {
  const size_t period = driver.Effort(1021, 509, 127);
  const size_t many_blocks = driver.Effort(70001, 9001, 2053);
  size_t rotation = 0;
  for (const Path &path : EveryPath()) {
    RunCalls(driver, Comm(driver, path), TypeMatrix({1031, 515, many_blocks}, period, rotation++));
  }
}

// Enough draws to meet most of the 65,536 pairs of two fp8 values.
JOB_TEST(Values, ManyPatternsOfTheNarrowTypes, Grouped(2)) {
  const size_t count = driver.Effort(200003, 100003, 5003);
  Calls calls;
  for (const ncclDataType_t type : {ncclFloat16, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2}) {
    for (unsigned op = 0; op <= unsigned(Op::kPreMulHost); op++) {
      calls.push_back({count, type, Op(op), false, Alignment::kLine, Values::kAnyBits, 0, count});
    }
  }
  RunCalls(driver, Comm(driver), calls);
}

JOB_TEST(Values, DeviceScalarIsReadWhenTheCallRuns, Threads(2)) {
  const Comm comm(driver);
  const Rank &rank = driver.ranks()[0];
  Batch batch(driver, Calls(3, {1000, ncclFloat32, Op::kPreMulDevice}));
  const Operands work = batch.OperandsOf(rank, 0);
  ncclRedOp_t op = ncclSum;
  MUST(
      ncclRedOpCreatePreMulSum(&op, work.device_scalar, ncclFloat32, ncclScalarDevice, comm[rank]));
  for (size_t call = 1; call < batch.size(); call++) {
    batch.Copy(call, 0);
    MUST(
        ncclAllReduce(work.send, work.receive, 1000, ncclFloat32, op, comm[rank], rank.streams[0]));
    batch.Copy(0, call);
  }
  MUST(ncclRedOpDestroy(op, comm[rank]));
  batch.Disregard(0);
  batch.Check();
}

Call OfConstant(ncclDataType_t type, Op op, double input, double result, int ranks) {
  const Call call = {4099, type, op, false, Alignment::kLine, Values::kConstant, input};
  const uint64_t bits = call.format().Load(MakeCallData(call, 0, ranks).result.data(), 0);
  EXPECT_EQ(call.format().is_float() ? call.format().Widen(bits) : bits, result);
  return call;
}

JOB_TEST(Range, Bfloat16BeyondTheRangeOfFloat16, Grouped(4)) {
  RunOnEveryPath(driver, {OfConstant(ncclBfloat16, Op::kSum, 40960, 163840, driver.size())});
}

JOB_TEST(Range, AverageOfTwoInEveryType, Grouped(8)) {
  Calls calls;
  for (const ncclDataType_t type : EveryType()) {
    calls.push_back(OfConstant(type, Op::kAvg, 2, 2, driver.size()));
  }
  RunOnEveryPath(driver, calls);
}

JOB_TEST(Shapes, FewElements, Grouped(2), Grouped(7), Grouped(8), Threads(3), Processes(3)) {
  Calls calls;
  for (const ncclDataType_t type : {ncclInt8, ncclBfloat16, ncclFloat32, ncclFloat64}) {
    for (size_t count = 0; count <= driver.Effort(130, 130, 17); count++) {
      calls.push_back({count, type, Op::kSum, count % 3 == 0});
    }
  }
  RunOnEveryPath(driver, calls);
}

JOB_TEST(Shapes, OffsetsThatDifferBetweenRanks, Grouped(2), Threads(3), Grouped(3), Grouped(8),
         Processes(3), MixedThreads()) {
  Calls calls;
  for (const ncclDataType_t type : {ncclUint8, ncclFloat16, ncclFloat32, ncclInt64}) {
    for (const size_t count : {1, 30, 4097, 66001}) {
      for (const Alignment alignment : {Alignment::kElement, Alignment::kByte}) {
        calls.push_back(
            {count + calls.size() % 3, type, Op::kSum, calls.size() % 5 < 2, alignment});
      }
    }
  }
  RunOnEveryPath(driver, calls);
}

JOB_TEST(Shapes, TenMillionFloats, Only(Needs::kFullRun, Threads(3)), Processes(2)) {
  const Calls calls = Sums({10556587});
  // Processes that take turns on a GPU would need thousands of turns on the paths for small sizes.
  if (driver.placement().processes == 1) {
    RunOnEveryPath(driver, calls);
  } else {
    for (const Path &path : {kDirect, kDefaultPath}) RunCalls(driver, Comm(driver, path), calls);
  }
}

JOB_TEST(Shapes, MoreThanTwoToThe31Elements, Only(Needs::kFullRun, Threads(2))) {
  const Call call = {(size_t{1} << 31U) + 3, ncclInt8, Op::kSum, true};
  RunCalls(driver, Comm(driver), {call});
  if (driver.on_gpu()) RunCalls(driver, Comm(driver, kStaged), {call});
}

constexpr const char *kLogChoices = "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=TUNING PARTCCL_BACKEND=auto";

bool Mentions(const std::string &log, const std::string &phrase) {
  return log.find(phrase) != std::string::npos;
}

std::string LogOfCall(Driver &driver, const Comm &comm, Batch &batch, size_t call) {
  driver.TakeOutput();
  batch.Issue(comm, call);
  std::string log = driver.TakeOutput();
  EXPECT_PRED2(Mentions, log, "AllReduce");
  return log;
}

// The other tests rely on this to reach each algorithm.
JOB_TEST(Paths, SettingsForceEachAtEverySize, WithEnvironment(kLogChoices, Grouped(2))) {
  for (const Path &path : {kOneShotLL, kOneShotLL128, kTwoShot, kDirect, kStaged}) {
    const Comm comm(driver, path);
    Batch batch(driver, Sums({1, 1000003}), path);
    for (size_t call = 0; call < batch.size(); call++) {
      const std::string log = LogOfCall(driver, comm, batch, call);
      EXPECT_PRED2(Mentions, log, path.name);
      EXPECT_FALSE(Mentions(log, std::string(path.name) + "128")) << log;
    }
    batch.Check();
  }
}

void ExpectReach(Driver &driver, const Comm &comm, Memory memory, bool registered, bool reachable) {
  SCOPED_TRACE(std::string(NameOf(memory)) + (registered ? ", registered" : ""));
  Batch batch(driver, Sums({100003}), memory);
  void *handle = registered ? batch.Register(comm, driver.ranks()[0], 0) : nullptr;
  EXPECT_PRED2(Mentions, LogOfCall(driver, comm, batch, 0), reachable ? "reachable" : "not shared");
  batch.Check();
  MUST(ncclCommDeregister(comm.first(), handle));
}

JOB_TEST(Paths, ProcessesReachOnlySharedBuffers, WithEnvironment(kLogChoices, Processes(2))) {
  const Comm comm(driver, kDirect);
  ExpectReach(driver, comm, Memory::kNccl, false, true);
  ExpectReach(driver, comm, Memory::kPlain, false, false);
  // The CPU's heap cannot be shared.
  ExpectReach(driver, comm, Memory::kPlain, true, driver.on_gpu());
  ExpectReach(driver, comm, Memory::kVirtual, true, false);
}

}  // namespace
