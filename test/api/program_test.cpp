// Random programs against the oracle.
//
// All ranks make a program's calls in one order, which keeps it from deadlock however they group
// them. Only where a group has several communicators, or messages beside collectives, do all ranks
// group alike, as NCCL does not say in which order it runs those.
#include <deque>
#include <map>
#include <memory>
#include <numeric>
#include <optional>

#include "support/graphs.h"
#include "support/job_test.h"
#include "support/options.h"

namespace {

size_t Below(Driver &driver, size_t limit) {
  return driver.Random() % limit;
}

bool OneIn(Driver &driver, size_t odds) {
  return Below(driver, odds) == 0;
}

// The communicators that one init or one split gives.
class Family {
 public:
  explicit Family(Driver &driver);
  Family(Driver &driver, Family &parent);

  // Collective. A split is made at its first use, and so maybe while calls are running.
  const Comm &comm();
  // The job's ranks of each communicator, in its order.
  const std::vector<std::vector<int>> &teams() const { return teams_; }
  const std::string &name() const { return name_; }
  // Copy engines need both ends of a message grouped alike.
  bool uses_engines() const { return uses_engines_; }

 private:
  Settings RandomSettings();

  Driver &driver_;
  Family *parent_ = nullptr;
  std::string name_;
  bool uses_engines_ = false;
  std::vector<std::vector<int>> teams_;
  std::vector<int> colors_;  // by the job's rank, as is the next
  std::vector<int> keys_;
  std::optional<Comm> comm_;
};

Family::Family(Driver &driver) : driver_(driver), teams_(1, std::vector<int>(driver.size())) {
  std::iota(teams_[0].begin(), teams_[0].end(), 0);
  constexpr std::array<const char *, 6> kProtocols = {"LL",  "LL128",  "Simple",
                                                      "^LL", "^LL128", "^Simple"};
  const std::vector<Path> paths = EveryPath();
  Path path = OneIn(driver, 2) ? kDefaultPath : paths[Below(driver, paths.size())];
  if (path.algorithm == nullptr && OneIn(driver, 3)) {
    path.protocol = kProtocols.at(Below(driver, kProtocols.size()));
  }
  uses_engines_ = path.algorithm != nullptr && path.algorithm == std::string(kEngines.algorithm);
  Settings settings = RandomSettings();
  if (OneIn(driver, 5)) {
    settings.emplace_back("NCCL_CTA_POLICY", "2");
    uses_engines_ = true;
  }
  name_ = path.name;
  if (path.protocol != nullptr) name_ += std::string(" NCCL_PROTO=") + path.protocol;
  for (const auto &[variable, value] : settings) name_ += " " + variable + "=" + value.value_or("");
  path.name = name_.c_str();
  comm_.emplace(driver, path, settings);
}

Settings Family::RandomSettings() {
  Settings settings;
  if (OneIn(driver_, 4)) settings = Hold(static_cast<int>(Below(driver_, driver_.size())), 20);
  if (OneIn(driver_, 6))
    settings.emplace_back("NCCL_MAX_CTAS", std::to_string(1 + Below(driver_, 8)));
  if (OneIn(driver_, 3)) {
    const uint64_t wrap = uint64_t{1} << (30 + Below(driver_, 3));
    settings.emplace_back("PARTCCL_TEST_FIRST_EPOCH", std::to_string(wrap - Below(driver_, 20)));
  }
  return settings;
}

// Keys may be equal, and a rank other than the first may stay out.
Family::Family(Driver &driver, Family &parent)
    : driver_(driver),
      parent_(&parent),
      name_("split of " + parent.name()),
      uses_engines_(parent.uses_engines()),
      colors_(driver.size(), NCCL_SPLIT_NOCOLOR),
      keys_(driver.size()) {
  for (const std::vector<int> &team : parent.teams()) {
    const size_t colors = 1 + Below(driver, (team.size() + 1) / 2);
    for (const int rank : team) {
      if (rank != team.front() && OneIn(driver, 8)) continue;
      colors_[rank] = static_cast<int>(Below(driver, colors));
      keys_[rank] = static_cast<int>(Below(driver, 4)) - 1;
    }
    std::map<int, std::vector<int>> parts;
    for (const size_t i : IndicesBy(0, team.size(), [&](size_t j) { return keys_[team[j]] + 1; })) {
      parts[colors_[team[i]]].push_back(team[i]);
    }
    parts.erase(NCCL_SPLIT_NOCOLOR);
    for (const auto &[color, part] : parts) teams_.push_back(part);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as splits are nested
const Comm &Family::comm() {
  if (comm_) return *comm_;
  const Comm &parent = parent_->comm();
  std::vector<ncclComm_t> handles(driver_.ranks().size());
  driver_.Note("making a " + name_);
  MUST(driver_.Together([&](const Rank &rank) {
    if (parent[rank] == nullptr) return ncclSuccess;
    return ncclCommSplit(parent[rank], colors_[rank.number], keys_[rank.number],
                         &handles[rank.local], nullptr);
  }));
  return comm_.emplace(driver_, handles, Path{name_.c_str(), nullptr, nullptr, false});
}

enum class Style : uint8_t {
  kUngrouped,
  kOneGroup,
  kCollectives,  // on one communicator, and each driver groups as it likes
  kMessages      // likewise; a driver that has them all in one group may reorder the pairs
};

// Calls that follow each other.
struct Passage {
  Style style;
  size_t first;
  size_t end;
  size_t replays;  // of its graph; 0 if it is not captured
  uint64_t noise;
  std::unique_ptr<Graphs> graphs;
};

class Program {
 public:
  explicit Program(Driver &driver);
  void Run();

 private:
  bool MayCapture() const;
  void AddPassage();
  Call DrawCall(Style style, const std::vector<int> &team);
  std::function<Memory(int rank)> DrawMemory();
  uint64_t OwnNoise(const Passage &passage, uint64_t value) const;
  void Issue(const Passage &passage, Batch &batch);

  Driver &driver_;
  std::deque<Family> families_;
  Calls calls_;
  std::vector<Family *> family_of_;  // by call
  std::vector<Passage> passages_;
};

Program::Program(Driver &driver) : driver_(driver) {
  families_.emplace_back(driver);
  if (OneIn(driver, 2)) families_.emplace_back(driver);
  for (size_t splits = Below(driver, 3); splits > 0; splits--) {
    families_.emplace_back(driver, families_[Below(driver, families_.size())]);
  }
  while (calls_.size() < driver.Effort(200, 200, 80)) AddPassage();
}

// Graphs of ranks that share a GPU in one process need a hardware queue each.
bool Program::MayCapture() const {
  const Placement &placement = driver_.placement();
  return driver_.on_gpu() && placement.streams != Streams::kNull &&
         (placement.processes == placement.size() || placement.streams == Streams::kShared ||
          placement.size() <= 3);
}

void Program::AddPassage() {
  const auto style = Style(Below(driver_, 4));
  const bool on_one_communicator = style >= Style::kCollectives || OneIn(driver_, 2);
  const size_t first = calls_.size();
  const size_t end = first + 1 + Below(driver_, OneIn(driver_, 10) ? 50 : 8);
  Family *family = nullptr;
  const std::vector<int> *team = nullptr;
  bool repeatable = true;
  while (calls_.size() < end) {
    if (team == nullptr || !on_one_communicator) {
      family = &families_[Below(driver_, families_.size())];
      team = &family->teams()[Below(driver_, family->teams().size())];
    }
    calls_.push_back(DrawCall(style, *team));
    family_of_.push_back(family);
    repeatable = repeatable && !(calls_.back().in_place && calls_.back().reduces());
  }
  const bool captured = OneIn(driver_, 5) && MayCapture();
  const size_t replays = 1 + Below(driver_, repeatable ? 3 : 1);
  passages_.push_back({style, first, end, captured ? replays : 0, driver_.Random(), nullptr});
}

Call Program::DrawCall(Style style, const std::vector<int> &team) {
  const auto ranks = static_cast<int>(team.size());
  const bool large = OneIn(driver_, 6);
  const unsigned lowest = large ? 13 : 0;
  const unsigned highest = large ? driver_.Effort(22, 20, 18) : 12;
  const bool message =
      style == Style::kMessages || (style != Style::kCollectives && OneIn(driver_, 3));
  Call call = message ? RandomCall(driver_, Operation::kMessage, ranks, lowest, highest)
                      : RandomCollective(driver_, ranks, lowest, highest);
  // It is made of messages.
  if (call.operation == Operation::kAlltoAllv && style == Style::kCollectives) {
    call.operation = Operation::kAlltoAll;
  }
  call.period = 61;
  call.members = &team;
  return call;
}

std::function<Memory(int rank)> Program::DrawMemory() {
  const std::vector<Memory> kinds = KindsOfMemory(driver_);
  const Memory usual = OneIn(driver_, 2) ? Memory::kNccl : Memory::kPlain;
  const uint64_t noise = OneIn(driver_, 3) ? driver_.Random() : 0;
  return [=](int rank) { return noise == 0 ? usual : kinds[Mix(noise, rank) % kinds.size()]; };
}

uint64_t Program::OwnNoise(const Passage &passage, uint64_t value) const {
  return Mix(Mix(passage.noise, driver_.ranks()[0].number), value);
}

void Program::Issue(const Passage &passage, Batch &batch) {
  for (size_t call = passage.first; call < passage.end; call++) family_of_[call]->comm();
  const bool is_free = passage.style >= Style::kCollectives;
  const bool must_group =
      passage.style == Style::kOneGroup ||
      (passage.style == Style::kMessages && family_of_[passage.first]->uses_engines());
  const bool in_one_group = must_group || (is_free && OwnNoise(passage, UINT64_MAX) % 2 == 0);
  std::optional<Group> outer;
  std::optional<Group> inner;
  if (in_one_group) outer.emplace();
  const Indices order = passage.style == Style::kMessages && in_one_group
                            ? ShufflePairs(calls_, passage.first, passage.end, OwnNoise(passage, 0))
                            : IndicesFrom(passage.first, passage.end);
  for (const size_t call : order) {
    const uint64_t noise = OwnNoise(passage, call);
    if (noise % 3 == 0) inner.reset();
    if (noise % 6 == 0 && passage.style != Style::kUngrouped) inner.emplace();
    if ((noise >> 8U) % 64 == 0) SleepMicroseconds(300);
    const bool other_stream = passage.replays == 0 && (noise >> 16U) % 4 == 0;
    batch.Issue(family_of_[call]->comm(), call, other_stream ? 1 : 0);
  }
}

// Nothing waits for a call before the last has been made.
void Program::Run() {
  Batch batch(driver_, calls_, DrawMemory());
  const Comm &first = families_.front().comm();
  std::vector<void *> registrations(driver_.ranks().size());
  const uint64_t registering = OneIn(driver_, 2) ? 0 : driver_.Random() | driver_.Random();
  driver_.ForEachRank([&](const Rank &rank) {
    if ((registering >> (rank.number % 64U)) % 2 == 0) return;
    registrations[rank.local] = batch.Register(first, rank, 0);
  });
  for (Passage &passage : passages_) {
    if (passage.replays == 0) continue;
    for (size_t call = passage.first; call < passage.end; call++) family_of_[call]->comm();
    passage.graphs = std::make_unique<Graphs>(driver_, [&] { Issue(passage, batch); });
  }
  driver_.Barrier();
  size_t step = 0;
  for (const Passage &passage : passages_) {
    if (passage.replays == 0) Issue(passage, batch);
    for (size_t replay = 0; replay < passage.replays; replay++) {
      driver_.Note("replaying calls from " + std::to_string(passage.first) + " on");
      passage.graphs->Launch(OwnNoise(passage, replay) % kLanes, -1);
    }
    for (; step < passage.end; step++) driver_.KeepInStep(step);
  }
  if (!batch.Check()) Abandon(SOURCE("a random program"), "gave wrong data");
  passages_.clear();
  for (Family &family : families_) MUST(family.comm().AsyncError());
  driver_.ForEachRank(
      [&](const Rank &rank) { MUST(ncclCommDeregister(first[rank], registrations[rank.local])); });
}

// Siblings need each other's later calls here, and replay a graph each.
Placement WithQueues(Placement placement) {
  return WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32", placement);
}

// A seed's later programs are the first ones of the seeds after it.
JOB_TEST(RandomPrograms, MatchTheOracle, WithQueues(Threads(2)), WithQueues(Threads(4)), Grouped(3),
         Grouped(8), Processes(3), Only(Needs::kMps, Processes(8)),
         WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=8", MixedThreads()), MixedGrouped(),
         Grouped(5, Streams::kShared), WithQueues(Threads(3, Streams::kGreenContexts))) {
  // One AMD partition may have too few SDMA queues for all communicators, and the library says so.
  const Rank &last = driver.ranks().back();
  if (Client().kind == CLIENT_HIP && last.number > 0 && last.device == 0) driver.AllowWarnings();
  const Options &options = Options::Get();
  const size_t programs = options.programs != 0 ? options.programs : driver.Effort(4, 6, 2);
  for (size_t program = 0; program < programs; program++) {
    driver.Reseed(options.seed + program);
    Program(driver).Run();
  }
}

}  // namespace
