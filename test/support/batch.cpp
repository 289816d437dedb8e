#include "support/batch.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "support/checks.h"

namespace {

constexpr size_t kShownDamages = 6;
constexpr unsigned char kInputFiller = 0x30;
constexpr unsigned char kOutputFiller = 0xa0;

// Fillers differ between ranks and roles, so that a guard reduced into a guard shows.
Buffer BufferFor(const Call &call, const Rank &rank, const char *role, unsigned char filler) {
  const auto own_filler = static_cast<unsigned char>(filler + (rank.number % 61));
  return {role, &call.format(), call.bytes(), own_filler, {}, {}};
}

size_t OffsetOf(const Call &call, const Buffer &buffer) {
  const uint64_t noise = Mix(call.count, buffer.filler);
  if (call.alignment == Alignment::kByte) return noise % 64;
  return call.alignment == Alignment::kElement ? (noise % 17) * call.format().bytes : 0;
}

}  // namespace

Calls Sums(const std::vector<size_t> &counts) {
  Calls calls;
  for (const size_t count : counts) {
    calls.push_back({count, ncclFloat32, Op::kSum, calls.size() % 2 == 1});
  }
  return calls;
}

Calls SmallToLarge() {
  return Sums({257, 20011, 150001, 1100009, 3});
}

Call RandomCall(Driver &driver, unsigned lowest, unsigned highest) {
  Call call;
  call.type = ncclDataType_t(driver.Random() % ncclNumTypes);
  call.op = Op(driver.Random() % kOpCount);
  call.in_place = driver.Random() % 2 == 0;
  call.alignment = driver.Random() % 2 == 0 ? Alignment::kLine : Alignment(driver.Random() % 3);
  call.values = driver.Random() % 4 == 0 ? Values::kAnyBits : Values::kOrdinary;
  const size_t bytes = size_t{1} << (lowest + (driver.Random() % (highest - lowest + 1)));
  const size_t power = std::max<size_t>(bytes / call.format().bytes, 1);
  const size_t spread = driver.Random() % 2 == 0 ? 3 : power;
  call.count = power - 1 + (driver.Random() % spread);
  return call;
}

Batch::Batch(Driver &driver, Calls calls, const std::function<Memory(int rank)> &memory_of)
    : driver_(driver), calls_(std::move(calls)) {
  driver.Barrier();
  driver.Note("preparing buffers");
  for (const Rank &rank : driver.ranks()) {
    parts_.push_back({Arena(driver, rank, memory_of(rank.number)), {}});
  }
  for (const Call &call : calls_) {
    const CallData data = MakeCallData(call, driver.Random(), driver.size());
    for (const Rank &rank : driver.ranks()) Lay(call, data, rank);
    driver.Progress();
  }
  driver.ForEachRank([&](const Rank &rank) {
    parts_[rank.local].arena.Allocate();
    parts_[rank.local].arena.Upload();
  });
  driver.Barrier();
}

Batch::Batch(Driver &driver, Calls calls, Memory memory)
    : Batch(driver, std::move(calls), [=](int) { return memory; }) {}

Batch::Batch(Driver &driver, Calls calls, const Path &path)
    : Batch(driver, std::move(calls), path.wants_shared_buffers ? Memory::kNccl : Memory::kPlain) {}

Batch::~Batch() {
  driver_.Barrier();
  driver_.Note("freeing buffers");
  driver_.ForEachRank([&](const Rank &rank) { parts_[rank.local].arena.Release(); });
  driver_.Barrier();
}

void Batch::Lay(const Call &call, const CallData &data, const Rank &rank) {
  Part &part = parts_[rank.local];
  const auto add = [&](const Buffer &buffer) {
    return part.arena.Add(buffer, OffsetOf(call, buffer));
  };
  Slot slot{};
  slot.output = add(BufferFor(call, rank, "output", kOutputFiller));
  slot.input = call.in_place ? slot.output : add(BufferFor(call, rank, "input", kInputFiller));
  slot.last = slot.input;
  slot.scalar = data.scalars[rank.number];
  part.arena[slot.input].before = data.inputs[rank.number];
  part.arena[slot.output].after = data.result;
  if (call.op == Op::kPreMulDevice) {
    Buffer scalar = BufferFor({1, call.type}, rank, "scalar", kInputFiller);
    scalar.before.resize(scalar.bytes);
    call.format().Store(scalar.before.data(), 0, slot.scalar);
    slot.last = part.arena.Add(scalar, 0);
  }
  part.slots.push_back(slot);
}

Operands Batch::OperandsOf(const Rank &rank, size_t call) const {
  const Arena &arena = parts_[rank.local].arena;
  const Slot &slot = parts_[rank.local].slots[call];
  return {arena.At(arena[slot.input].data), arena.At(arena[slot.output].data),
          arena.At(arena[slot.last].data)};
}

void *Batch::Register(const Comm &comm, const Rank &rank, size_t first) const {
  const Part &part = parts_[rank.local];
  const size_t begin = first == 0 ? 0 : part.arena[part.slots[first].output].data;
  void *handle = nullptr;
  MUST(ncclCommRegister(comm[rank], part.arena.At(begin), part.arena.bytes() - begin, &handle));
  return handle;
}

ncclResult_t Batch::RegisterWindow(const Comm &comm, const Rank &rank, ncclWindow_t *window) const {
  const Arena &arena = parts_[rank.local].arena;
  return ncclCommWindowRegister(comm[rank], arena.At(0), arena.bytes(), window,
                                NCCL_WIN_COLL_SYMMETRIC);
}

ncclResult_t Batch::IssueFor(const Rank &rank, const Comm &comm, size_t call, size_t lane) {
  const Call &shape = calls_[call];
  const Operands operands = OperandsOf(rank, call);
  path_name_ = comm.path().name;
  driver_.Note("in " + Describe(call));
  auto op = ncclRedOp_t(shape.op);
  uint64_t host_scalar = parts_[rank.local].slots[call].scalar;
  if (shape.has_scalars()) {
    const bool on_host = shape.op == Op::kPreMulHost;
    MUST(ncclRedOpCreatePreMulSum(&op, on_host ? &host_scalar : operands.device_scalar, shape.type,
                                  on_host ? ncclScalarHostImmediate : ncclScalarDevice,
                                  comm[rank]));
    host_scalar = ~host_scalar;  // it has been read by now
  }
  const ncclResult_t result = ncclAllReduce(operands.send, operands.receive, shape.count,
                                            shape.type, op, comm[rank], rank.streams.at(lane));
  if (shape.has_scalars()) MUST(ncclRedOpDestroy(op, comm[rank]));
  return result;
}

ncclResult_t Batch::TryIssue(const Comm &comm, size_t call, size_t lane) {
  return driver_.Together([&](const Rank &rank) { return IssueFor(rank, comm, call, lane); });
}

void Batch::Issue(const Comm &comm, size_t call, size_t lane) {
  MUST(TryIssue(comm, call, lane));
}

void Batch::IssueAll(const Comm &comm) {
  for (size_t call = 0; call < size(); call++) {
    Issue(comm, call);
    driver_.KeepInStep(call);
  }
}

void Batch::Copy(size_t from, size_t to, size_t lane) {
  driver_.ForEachRank([&](const Rank &rank) {
    const auto &[arena, slots] = parts_[rank.local];
    const size_t begin = arena[slots[from].output].begin;
    MUST(Client().copy(arena.At(arena[slots[to].output].begin), arena.At(begin),
                       arena[slots[from].last].end - begin, rank.streams.at(lane)));
  });
}

void Batch::Disregard(size_t call) {
  for (auto &[arena, slots] : parts_) {
    for (size_t i = slots[call].output; i <= slots[call].last; i++) arena[i].checked = false;
  }
}

void Batch::ExpectUntouched(size_t call) {
  for (auto &[arena, slots] : parts_) arena[slots[call].output].after.clear();
}

void Batch::Check() {
  const std::string batch = std::to_string(size()) + " calls, path " + path_name_;
  driver_.Note("waiting for the streams of " + batch);
  if (!driver_.Drain()) {
    driver_.Note("streams stuck; reading the buffers of " + batch);
    driver_.ForEachRank([&](const Rank &rank) {
      Fail(SOURCE("stuck streams; the first unfinished call"), Damages(rank, 1));
    });
    Abandon(SOURCE("hang"), batch);
  }
  driver_.Barrier();
  driver_.Note("checking " + batch);
  driver_.ForEachRank([&](const Rank &rank) {
    const std::string damages = Damages(rank, rank.number < 2 ? kShownDamages : 1);
    if (!damages.empty()) Fail(SOURCE("wrong data"), damages);
  });
  driver_.Barrier();
}

std::string Batch::Describe(size_t call) const {
  return "call " + std::to_string(call) + " of " + std::to_string(size()) + " (" +
         calls_[call].Describe() + "), path " + path_name_;
}

std::string Batch::Damages(const Rank &rank, size_t limit) {
  Part &part = parts_[rank.local];
  const std::vector<Damage> damages = part.arena.Inspect();
  if (damages.empty()) return "";
  std::ostringstream text;
  text << "rank " << rank.number << " of " << driver_.placement().Name() << ", "
       << NameOf(part.arena.memory()) << " memory, " << damages.size() << " buffers wrong";
  size_t call = 0;
  for (size_t i = 0; i < std::min(limit, damages.size()); i++) {
    const Damage &damage = damages[i];
    while (part.slots[call].last < damage.buffer) call++;
    const Buffer &buffer = part.arena[damage.buffer];
    const bool guard = damage.first < 0 || damage.last * buffer.format->bytes >= buffer.bytes;
    text << "\n  " << Describe(call) << ": " << damage.count << " wrong in the " << buffer.role
         << (guard ? " AND ITS GUARD" : "") << ", indices " << damage.first << " to " << damage.last
         << std::hex << "; the first is 0x" << damage.got << ", expected 0x" << damage.expected
         << " (filler 0x" << unsigned{buffer.filler} << ")" << std::dec;
  }
  return text.str();
}

void RunCalls(Driver &driver, const Comm &comm, const Calls &calls) {
  Batch batch(driver, calls, comm.path());
  batch.IssueAll(comm);
  batch.Check();
  MUST(comm.AsyncError());
}

void RunOnEveryPath(Driver &driver, const Calls &calls, const Settings &settings) {
  for (const Path &path : EveryPath()) RunCalls(driver, Comm(driver, path, settings), calls);
}
