#include "support/batch.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "support/checks.h"
#include "support/options.h"

namespace {

constexpr size_t kShownDamages = 6;
constexpr unsigned char kInputFiller = 0x30;
constexpr unsigned char kBiasFiller = 0x68;
constexpr unsigned char kOutputFiller = 0xa0;

// Fillers differ between ranks and roles, so that a guard reduced into a guard shows.
Buffer BufferFor(const Call &call, size_t count, const Rank &rank, const char *role,
                 unsigned char filler) {
  const auto own_filler = static_cast<unsigned char>(filler + (rank.number % 61));
  return {role, &call.format(), count * call.format().bytes, own_filler, {}, {}};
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

Call RandomCall(Driver &driver, Operation operation, int ranks, unsigned lowest, unsigned highest) {
  Call call = RandomCall(driver, lowest, highest);
  call.operation = operation;
  call.root = static_cast<int>(driver.Random() % ranks);
  call.receiver = static_cast<int>(driver.Random() % ranks);
  call.spelling = driver.Random() % 2 == 0 ? Spelling::kPlain : Spelling(driver.Random() % 3);
  call.null_if_unused = driver.Random() % 2 == 0;
  call.in_place = call.in_place && call.may_be_in_place();
  if (call.has_parts()) call.count = (call.count + ranks - 1) / ranks;
  return call;
}

Call RandomCollective(Driver &driver, int ranks, unsigned lowest, unsigned highest) {
  const std::vector<Operation> operations = EveryCollective();
  return RandomCall(driver, operations[driver.Random() % operations.size()], ranks, lowest,
                    highest);
}

Batch::Batch(Driver &driver, Calls calls, const std::function<Memory(int rank)> &memory_of)
    : driver_(driver),
      calls_(std::move(calls)),
      path_names_(calls_.size(), "none"),
      notes_(calls_.size()) {
  driver.Barrier();
  driver.Note("preparing buffers");
  for (const Rank &rank : driver.ranks()) {
    parts_.push_back({Arena(driver, rank, memory_of(rank.number)), {}});
  }
  for (const Call &call : calls_) {
    const CallData data = MakeCallData(call, driver.Random(), call.Ranks(driver.size()));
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
  Free();
  driver_.Barrier();
}

void Batch::Lay(const Call &call, const CallData &data, const Rank &rank) {
  auto &[arena, slots] = parts_[rank.local];
  const int number = call.RankOf(rank.number);
  const Portion portion = PortionOf(call, number, call.Ranks(driver_.size()));
  const size_t size = call.format().bytes;
  const auto add = [&, &arena = arena](size_t count, const char *role, unsigned char filler,
                                       size_t shift) {
    const Buffer buffer = BufferFor(call, count, rank, role, filler);
    return arena.Add(buffer, OffsetOf(call, buffer) + shift);
  };
  Slot &slot = slots.emplace_back();
  if (call.in_place) {
    const size_t count = std::max(portion.input_count, portion.output_count);
    slot.output = slot.input = add(count, "output", kOutputFiller, call.output_shift);
    slot.input_start = portion.input_start * size;
    slot.output_start = portion.output_start * size;
  } else {
    slot.output = add(portion.output_count, "output", kOutputFiller, call.output_shift);
    slot.input = add(portion.input_count, "input", kInputFiller, call.input_shift);
  }
  slot.last = slot.bias = slot.input;
  if (number < 0) return;
  if (portion.reads) {
    arena[slot.input].before.pieces = {
        {data.inputs[number], 0, slot.input_start, portion.input_count * size}};
  }
  for (const Delivery &delivery : portion.deliveries) {
    arena[slot.output].after.pieces.push_back(
        {SourceOf(call, data, delivery, number), delivery.from * size,
         slot.output_start + (delivery.to * size), delivery.count * size});
  }
  if (!data.biases.empty()) {
    slot.last = slot.bias = add(call.count, "bias", kBiasFiller, 0);
    arena[slot.bias].before = data.biases[number];
  }
  slot.scalar = data.scalars[number];
  if (call.has_scalars() && call.op == Op::kPreMulDevice) {
    Bytes scalar(size);
    call.format().Store(scalar.data(), 0, slot.scalar);
    slot.last = arena.Add(BufferFor(call, 1, rank, "scalar", kInputFiller), 0);
    arena[slot.last].before = scalar;
  }
}

Operands Batch::OperandsOf(const Rank &rank, size_t call) const {
  const Arena &arena = parts_[rank.local].arena;
  const Slot &slot = parts_[rank.local].slots[call];
  const auto address = [&](size_t buffer, size_t start) {
    const bool is_null = arena[buffer].bytes == 0 && calls_[call].null_if_unused;
    return is_null ? nullptr : arena.At(arena[buffer].data + start);
  };
  return {address(slot.input, slot.input_start), address(slot.output, slot.output_start),
          address(slot.last, 0), address(slot.bias, 0), slot.scalar};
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
  const int number = shape.RankOf(rank.number);
  if (std::exchange(path_names_[call], comm.path().name) != comm.path().name) {
    notes_[call] = "in " + Describe(call);
  }
  if (number < 0) return ncclSuccess;
  driver_.Note(notes_[call]);
  return Invoke(shape, OperandsOf(rank, call), number, shape.Ranks(driver_.size()), comm[rank],
                rank.streams.at(lane));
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

void Batch::Free() {
  driver_.ForEachRank([&](const Rank &rank) { parts_[rank.local].arena.Release(); });
}

void Batch::Refill() {
  driver_.ForEachRank([&](const Rank &rank) { parts_[rank.local].arena.Upload(); });
}

void Batch::Restore() {
  driver_.ForEachRank([&](const Rank &rank) { parts_[rank.local].arena.Restore(); });
}

void Batch::Disregard(size_t call) {
  for (auto &[arena, slots] : parts_) {
    for (size_t i = slots[call].output; i <= slots[call].last; i++) arena[i].checked = false;
  }
}

void Batch::ExpectUntouched(size_t call) {
  for (auto &[arena, slots] : parts_) arena[slots[call].output].after.clear();
}

bool Batch::Check() {
  const std::string batch = std::to_string(size()) + " calls, path " + path_names_.front();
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
  bool right = true;
  driver_.ForEachRank([&](const Rank &rank) {
    const std::string damages = Damages(rank, rank.number < 2 ? kShownDamages : 1);
    if (!damages.empty()) Fail(SOURCE("wrong data"), damages);
    right = right && damages.empty();
  });
  driver_.Barrier();
  return right;
}

void Batch::CheckOnlyGuards() {
  for (size_t call = 0; call < size(); call++) Disregard(call);
  Check();
}

std::string Batch::Describe(size_t call) const {
  return "call " + std::to_string(call) + " of " + std::to_string(size()) + " (" +
         calls_[call].Describe() + "), path " + path_names_[call];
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

void ExpectLossOfLastRank(Driver &driver, const Comm &comm, Batch &batch, size_t first_call) {
  const Deadline deadline(SOURCE("the error, and draining"), kErrorLimit);
  ncclResult_t result = ncclSuccess;
  for (size_t call = first_call; call < batch.size() && result == ncclSuccess; call++) {
    result = batch.TryIssue(comm, call);
  }
  EXPECT_ERROR(comm.AwaitError(result), ncclRemoteError,
               "rank " + std::to_string(driver.last_rank()));
  EXPECT_ERROR(comm.AsyncError(), ncclRemoteError);
}
