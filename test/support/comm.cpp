#include "support/comm.h"

#include <cstdlib>

#include "support/checks.h"

namespace {

std::optional<std::string> ValueOrUnset(const char *text) {
  if (text == nullptr) return std::nullopt;
  return text;
}

ncclResult_t InitRanks(Driver &driver, const Comm::Init &init, std::vector<ncclComm_t> &handles) {
  const ncclUniqueId id = driver.NewId();
  driver.Note("creating a communicator");
  return driver.Together([&](const Rank &rank) {
    ncclComm_t *handle = &handles[rank.local];
    return init ? init(handle, id, rank.number)
                : ncclCommInitRank(handle, driver.size(), id, rank.number);
  });
}

}  // namespace

ScopedSettings::ScopedSettings(Driver &driver, const Settings &settings)
    : driver_(driver), previous_(Exchange(settings)) {}

ScopedSettings::~ScopedSettings() {
  Exchange(previous_);
}

Settings ScopedSettings::Exchange(const Settings &settings) {
  Settings previous;
  driver_.Barrier();
  for (const auto &[name, value] : driver_.leads_process() ? settings : Settings()) {
    previous.emplace_back(name, ValueOrUnset(std::getenv(name.c_str())));
    MUST_SYSTEM((value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str())) == 0);
  }
  driver_.Barrier();
  return previous;
}

std::vector<Path> EveryPath() {
  return {kOneShotLL, kOneShotLL128, kWhole, kTwoShot, kDirect, kStaged, kEngines, kDefaultPath};
}

Settings Hold(int rank, int microseconds) {
  return {{"PARTCCL_TEST_HOLD_RANK", std::to_string(rank)},
          {"PARTCCL_TEST_HOLD_US", std::to_string(microseconds)}};
}

Comm::Comm(Driver &driver, const Path &path, Settings settings) : driver_(driver), path_(path) {
  settings.emplace_back("PARTCCL_ALGO", ValueOrUnset(path.algorithm));
  settings.emplace_back("NCCL_PROTO", ValueOrUnset(path.protocol));
  const ScopedSettings scope(driver, settings);
  Join(nullptr);
}

Comm::Comm(Driver &driver, const Init &init) : driver_(driver) {
  Join(init);
}

Comm::~Comm() {
  driver_.Barrier();
  driver_.Note(std::string("destroying a communicator, path ") + path_.name);
  End(ncclCommDestroy);
  driver_.Barrier();
}

void Comm::Join(const Init &init) {
  handles_.resize(driver_.ranks().size());
  MUST(InitRanks(driver_, init, handles_));
  driver_.Note("created a communicator");
}

void Comm::End(ncclResult_t (*end)(ncclComm_t)) {
  for (ncclComm_t &handle : handles_) {
    if (handle != nullptr) MUST(end(handle));
    handle = nullptr;
  }
}

ncclResult_t Comm::AsyncError() const {
  ncclResult_t error = ncclSuccess;
  for (ncclComm_t handle : handles_) {
    if (handle != nullptr && error == ncclSuccess) MUST(ncclCommGetAsyncError(handle, &error));
  }
  return error;
}

ncclResult_t Comm::AwaitError(ncclResult_t call_result) const {
  if (!driver_.on_gpu()) return call_result;
  driver_.Note(std::string("waiting for a failed call's streams, path ") + path_.name);
  if (!driver_.Drain()) {
    Abandon(SOURCE("AwaitError"), "streams stuck; async error " + std::to_string(AsyncError()));
  }
  return call_result != ncclSuccess ? call_result : AsyncError();
}

ncclResult_t FailedInit(Driver &driver, const Settings &settings, const Comm::Init &init) {
  driver.AllowWarnings();
  const ScopedSettings scope(driver, settings);
  char stale = 0;
  std::vector<ncclComm_t> handles(driver.ranks().size(), reinterpret_cast<ncclComm_t>(&stale));
  const ncclResult_t result = InitRanks(driver, init, handles);
  for (ncclComm_t handle : handles) {
    if (handle != nullptr) Fail(SOURCE("an init that must fail"), "left a handle that is not NULL");
  }
  return result;
}
