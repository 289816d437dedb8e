// Random programs against the oracle: many that differ, and a few that run again and again.
#include "support/program.h"

#include "support/job_test.h"
#include "support/options.h"
#include "support/worker.h"

namespace {

Settings RandomHoldAndEpoch(Driver &driver, int hold_microseconds) {
  Settings settings;
  if (driver.OneIn(4)) {
    settings = Hold(static_cast<int>(driver.Below(driver.size())), hold_microseconds);
  }
  if (driver.OneIn(3)) {
    const uint64_t wrap = uint64_t{1} << (30 + driver.Below(3));
    settings.emplace_back("PARTCCL_TEST_FIRST_EPOCH", std::to_string(wrap - driver.Below(20)));
  }
  return settings;
}

void AddRandomFamily(Driver &driver, Families &families) {
  constexpr std::array<const char *, 6> kProtocols = {"LL",  "LL128",  "Simple",
                                                      "^LL", "^LL128", "^Simple"};
  const std::vector<Path> paths = EveryPath();
  Path path = driver.OneIn(2) ? kDefaultPath : paths[driver.Below(paths.size())];
  if (path.algorithm == nullptr && driver.OneIn(3)) {
    path.protocol = kProtocols.at(driver.Below(kProtocols.size()));
  }
  Settings settings = RandomHoldAndEpoch(driver, 20);
  if (driver.OneIn(6)) settings.emplace_back("NCCL_MAX_CTAS", std::to_string(1 + driver.Below(8)));
  if (driver.OneIn(5)) settings.emplace_back("NCCL_CTA_POLICY", "2");
  families.emplace_back(driver, path, settings);
}

// Graphs of ranks that share a GPU in one process need a hardware queue each.
bool MayCapture(const Driver &driver) {
  const Placement &placement = driver.placement();
  return driver.on_gpu() && (placement.processes == placement.size() ||
                             placement.streams == Streams::kShared || placement.size() <= 3);
}

void RunRandomProgram(Driver &driver) {
  Families families;
  AddRandomFamily(driver, families);
  if (driver.OneIn(2)) AddRandomFamily(driver, families);
  for (size_t splits = driver.Below(3); splits > 0; splits--) {
    families.emplace_back(driver, families[driver.Below(families.size())]);
  }
  const auto highest = static_cast<unsigned>(driver.Effort(22, 20, 18));
  const Recipe recipe = {driver.Effort(200, 200, 80),
                         {{6, 13, highest}, {1, 0, 12}},
                         MayCapture(driver) ? 3U : 0U,
                         64,
                         4};
  Program(driver, families, recipe).Run();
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
    RunRandomProgram(driver);
  }
}

// Preparing a program takes longer than running it, so each runs many times. They take turns on one
// communicator, so that nothing which a run leaves in the library's scratch is right for the next.
void Soak(Driver &driver, bool with_graphs) {
  constexpr size_t kPrograms = 3;
  constexpr size_t kMostRuns = 64;
  const Options &options = Options::Get();
  const size_t wanted =
      options.soak_calls != 0 ? options.soak_calls : driver.Effort(50000, 1500, 300);
  // A graph runs once in a run, so that every call that is counted is checked.
  Recipe recipe = {std::min<size_t>(wanted / kPrograms / 2, 4096) + 1,
                   {{1024, 18, 21}, {100, 14, 17}, {12, 10, 13}, {1, 0, 9}},
                   with_graphs && driver.on_gpu() ? 1U : 0U,
                   2048,
                   64};
  if (driver.on_gpu()) recipe.sizes.insert(recipe.sizes.begin(), {32768, 22, 25});
  const double start = Now();
  size_t checked = 0;
  while (checked < wanted) {
    Families families;
    families.emplace_back(driver, kDefaultPath, RandomHoldAndEpoch(driver, 2));
    std::deque<Program> programs;
    while (programs.size() < kPrograms) programs.emplace_back(driver, families, recipe);
    for (size_t run = 0; run < kPrograms * kMostRuns && checked < wanted; run++) {
      Program &program = programs[run % kPrograms];
      program.Run();
      checked += program.size();
      if (options.soak_calls != 0 && driver.drives(0) && (run % 48 == 47 || checked >= wanted)) {
        Announce(std::to_string(checked) + " calls checked in " + std::to_string(Now() - start) +
                 " s");
      }
    }
  }
}

JOB_TEST(Soak, GivesNoWrongBit, Only(Needs::kFullRun, Processes(8)),
         WithQueues(Threads(8, Streams::kGreenContexts))) {
  Soak(driver, true);
}

JOB_TEST(Soak, OfDirectCallsGivesNoWrongBit, WithQueues(Threads(8, Streams::kGreenContexts))) {
  Soak(driver, false);
}

}  // namespace
