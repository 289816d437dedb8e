// A communicator over all ranks of a job, and the settings that steer it.
#ifndef PARTCCL_TEST_COMM_H
#define PARTCCL_TEST_COMM_H

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/driver.h"

// Environment variables. One without a value is unset.
using Settings = std::vector<std::pair<std::string, std::optional<std::string>>>;

// Collective. Each process takes the settings of its first driver.
class ScopedSettings {
 public:
  ScopedSettings(Driver &driver, const Settings &settings);
  ~ScopedSettings();
  ScopedSettings(const ScopedSettings &) = delete;
  ScopedSettings &operator=(const ScopedSettings &) = delete;

 private:
  Settings Exchange(const Settings &settings);

  Driver &driver_;
  Settings previous_;
};

// One way through the library.
struct Path {
  const char *name;  // as the library logs it
  const char *algorithm;
  const char *protocol;
  bool wants_shared_buffers;
};

constexpr Path kDefaultPath = {"default", nullptr, nullptr, false};
constexpr Path kOneShotLL = {"oneshot/LL", "oneshot", "LL", false};
constexpr Path kOneShotLL128 = {"oneshot/LL128", "oneshot", "LL128", false};
constexpr Path kWhole = {"oneshot/Simple", "oneshot", "Simple", false};
constexpr Path kTwoShot = {"twoshot/LL128", "twoshot", nullptr, false};
constexpr Path kDirect = {"direct", "direct", nullptr, true};
constexpr Path kStaged = {"staged", "staged", nullptr, false};
constexpr Path kEngines = {"engines", "engines", nullptr, false};

std::vector<Path> EveryPath();
// Holds a rank up in the middle of its reads, and its last warp before its stores.
Settings Hold(int rank, int microseconds);

// Construction and destruction are collective.
class Comm {
 public:
  using Init = std::function<ncclResult_t(ncclComm_t *comm, const ncclUniqueId &id, int rank)>;

  explicit Comm(Driver &driver, const Path &path = kDefaultPath, Settings settings = {});
  // Returns as soon as this driver's ranks have joined.
  Comm(Driver &driver, const Init &init);
  // Takes over this driver's ranks of a communicator that exists.
  Comm(Driver &driver, std::vector<ncclComm_t> handles, const Path &path = kDefaultPath)
      : driver_(driver), path_(path), handles_(std::move(handles)) {}
  // Destroys the ranks that have not ended, once all drivers are here.
  ~Comm();
  Comm(const Comm &) = delete;
  Comm &operator=(const Comm &) = delete;

  ncclComm_t operator[](const Rank &rank) const { return handles_[rank.local]; }
  ncclComm_t first() const { return handles_.front(); }
  const Path &path() const { return path_; }

  // Ends this driver's ranks with ncclCommDestroy or ncclCommAbort.
  void End(ncclResult_t (*end)(ncclComm_t));
  // The first asynchronous error of this driver's ranks.
  ncclResult_t AsyncError() const;
  // The error of a call that must fail. On a GPU it shows only when the call has run.
  ncclResult_t AwaitError(ncclResult_t call_result) const;

 private:
  void Join(const Init &init);

  Driver &driver_;
  Path path_ = kDefaultPath;
  std::vector<ncclComm_t> handles_;
};

// Collective. Gives the error of an init that must fail and leave every handle NULL.
ncclResult_t FailedInit(Driver &driver, const Settings &settings, const Comm::Init &init = nullptr);

#endif
