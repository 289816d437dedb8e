#include "support/program.h"

#include <map>
#include <numeric>
#include <utility>

#include "support/checks.h"

Family::Family(Driver &driver, Path path, const Settings &settings)
    : driver_(driver), name_(path.name), teams_(1, std::vector<int>(driver.size())) {
  std::iota(teams_[0].begin(), teams_[0].end(), 0);
  uses_engines_ = path.algorithm != nullptr && path.algorithm == std::string(kEngines.algorithm);
  if (path.protocol != nullptr) name_ += std::string(" NCCL_PROTO=") + path.protocol;
  for (const auto &[variable, value] : settings) {
    name_ += " " + variable + "=" + value.value_or("");
    uses_engines_ = uses_engines_ || variable == "NCCL_CTA_POLICY";
  }
  path.name = name_.c_str();
  comm_.emplace(driver, path, settings);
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
    const size_t colors = 1 + driver.Below((team.size() + 1) / 2);
    for (const int rank : team) {
      if (rank != team.front() && driver.OneIn(8)) continue;
      colors_[rank] = static_cast<int>(driver.Below(colors));
      keys_[rank] = static_cast<int>(driver.Below(4)) - 1;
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

Program::Program(Driver &driver, Families &families, Recipe recipe)
    : driver_(driver), families_(families), recipe_(std::move(recipe)) {
  while (calls_.size() < recipe_.calls) AddPassage();
  batch_ = std::make_unique<Batch>(driver, calls_, DrawMemory());
  Register();
  Capture();
}

Program::~Program() {
  passages_.clear();
  const Comm &first = families_.front().comm();
  driver_.ForEachRank(
      [&](const Rank &rank) { MUST(ncclCommDeregister(first[rank], registrations_[rank.local])); });
}

void Program::AddPassage() {
  const auto style = Style(driver_.Below(4));
  const bool on_one_communicator = style >= Style::kCollectives || driver_.OneIn(2);
  const size_t first = calls_.size();
  const size_t end = first + 1 + driver_.Below(driver_.OneIn(10) ? 50 : 8);
  Family *family = nullptr;
  const std::vector<int> *team = nullptr;
  bool repeatable = true;
  while (calls_.size() < end) {
    if (team == nullptr || !on_one_communicator) {
      family = &families_[driver_.Below(families_.size())];
      team = &family->teams()[driver_.Below(family->teams().size())];
    }
    calls_.push_back(DrawCall(style, *team));
    family_of_.push_back(family);
    repeatable = repeatable && !(calls_.back().in_place && calls_.back().reduces());
  }
  const bool captured = driver_.OneIn(5) && recipe_.most_replays > 0;
  const size_t replays = captured ? 1 + driver_.Below(repeatable ? recipe_.most_replays : 1) : 0;
  passages_.push_back({style, first, end, replays, driver_.Random(), nullptr});
}

Call Program::DrawCall(Style style, const std::vector<int> &team) {
  const auto ranks = static_cast<int>(team.size());
  auto sizes = recipe_.sizes.begin();
  while (!driver_.OneIn(sizes->odds)) ++sizes;
  const auto [odds, lowest, highest] = *sizes;
  const bool message =
      style == Style::kMessages || (style != Style::kCollectives && driver_.OneIn(3));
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
  const Memory usual = driver_.OneIn(2) ? Memory::kNccl : Memory::kPlain;
  const uint64_t noise = driver_.OneIn(3) ? driver_.Random() : 0;
  return [=](int rank) { return noise == 0 ? usual : kinds[Mix(noise, rank) % kinds.size()]; };
}

void Program::Register() {
  registrations_.resize(driver_.ranks().size());
  const uint64_t some = driver_.OneIn(2) ? UINT64_MAX : driver_.Random() | driver_.Random();
  const uint64_t registering = driver_.OneIn(2) ? 0 : some;
  driver_.ForEachRank([&](const Rank &rank) {
    if ((registering >> (rank.number % 64U)) % 2 == 0) return;
    registrations_[rank.local] = batch_->Register(families_.front().comm(), rank, 0);
  });
}

void Program::Capture() {
  for (Passage &passage : passages_) {
    if (passage.replays == 0) continue;
    for (size_t call = passage.first; call < passage.end; call++) family_of_[call]->comm();
    passage.graphs = std::make_unique<Graphs>(driver_, [&] { Issue(passage); });
  }
}

uint64_t Program::OwnNoise(const Passage &passage, uint64_t value) const {
  return Mix(Mix(passage.noise + runs_, driver_.ranks()[0].number), value);
}

void Program::Pause(uint64_t noise) const {
  if (noise % recipe_.pause_odds == 0) SleepMicroseconds(static_cast<int>(Mix(noise, 0) % 300));
}

void Program::Issue(const Passage &passage) {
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
    Pause(noise >> 8U);
    const bool other_stream =
        passage.replays == 0 && (noise >> 32U) % recipe_.other_stream_odds == 0;
    batch_->Issue(family_of_[call]->comm(), call, other_stream ? 1 : 0);
  }
}

void Program::Run() {
  if (runs_++ > 0) batch_->Restore();
  driver_.Barrier();
  // Keeping in step is for the threads of a process.
  const bool has_siblings = driver_.placement().threads > 1;
  size_t step = 0;
  for (const Passage &passage : passages_) {
    if (passage.replays == 0) Issue(passage);
    for (size_t replay = 0; replay < passage.replays; replay++) {
      driver_.Note("replaying calls from " + std::to_string(passage.first) + " on");
      const uint64_t noise = OwnNoise(passage, replay);
      Pause(noise >> 8U);
      passage.graphs->Launch(noise % kLanes, -1);
    }
    for (; has_siblings && step < passage.end; step++) driver_.KeepInStep(step);
  }
  if (!batch_->Check()) Abandon(SOURCE("a random program"), "gave wrong data");
  for (Family &family : families_) MUST(family.comm().AsyncError());
}
