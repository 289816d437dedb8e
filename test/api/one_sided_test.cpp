// Puts, signals and waits, from the host and through partccl_device.h.
#include <algorithm>
#include <optional>

#include "partccl_device.h"
#include "support/exchange.h"
#include "support/graphs.h"
#include "support/job_test.h"
#include "support/options.h"

namespace {

constexpr size_t kSmall = 1001;

// In a shared hardware queue, one thread's wait could hold up another's put.
Placement ThreadsWithOwnQueues(int ranks) {
  return WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32 GPU_MAX_HW_QUEUES=16", Threads(ranks));
}

// The default transport, and the helper thread.
std::vector<Settings> EachGinType() {
  return {{}, {{"NCCL_GIN_TYPE", "2"}}};
}

void OnEachGinType(Driver &driver, const std::function<void(Comm &)> &action) {
  for (const Settings &settings : EachGinType()) {
    SCOPED_TRACE(settings.empty() ? "the default GIN type" : "NCCL_GIN_TYPE=2");
    Comm comm(driver, kDefaultPath, settings);
    action(comm);
  }
}

ncclResult_t Signal(const Comm &comm, const Rank &rank, int peer, int signal = 0) {
  return ncclSignal(peer, signal, 0, 0, comm[rank], rank.streams[0]);
}

JOB_TEST(OneSided, AllToAllAtEverySize, ThreadsWithOwnQueues(3), Grouped(3), Processes(2),
         MixedGrouped(), Grouped(3, Streams::kShared), Threads(2, Streams::kGreenContexts)) {
  OnEachGinType(driver, [&](const Comm &comm) {
    std::vector<size_t> sizes = {1, 16, 4099, 300007};
    // More than one packet's copy.
    if (driver.size() == 2) sizes.push_back(4500001);
    for (const size_t bytes : sizes) {
      Exchange exchange(driver, comm, bytes);
      exchange.Register();
      exchange.RunAllToAll();
    }
  });
}

// Each rank passes on what it got, so the data is wrong unless waits and puts keep stream order.
JOB_TEST(OneSided, ARelayKeepsStreamOrder, ThreadsWithOwnQueues(3), Processes(3), Grouped(4)) {
  OnEachGinType(driver, [&](const Comm &comm) {
    Exchange exchange(driver, comm, 400012);
    exchange.Register();
    driver.ForEachRank([&](const Rank &rank) {
      if (rank.number == 0) {
        SleepMicroseconds(20000);
        MUST(exchange.Put(rank, 1));
        return;
      }
      MUST(exchange.Wait(rank, rank.number - 1));
      exchange.Expect(rank, 0, 0, 1);
      if (rank.number == driver.last_rank()) return;
      MUST(ncclPutSignal(exchange.Inbox(rank, 0), exchange.message_bytes() / 4, ncclFloat32,
                         rank.number + 1, exchange.window(rank), 0, 0, 0, 0, comm[rank],
                         rank.streams[0]));
    });
    exchange.Check();
  });
}

// A wait that took too few signals, or another index's, would end before the late put.
JOB_TEST(OneSided, WaitsCountEachIndexApart, Threads(2), Processes(2)) {
  OnEachGinType(driver, [&](const Comm &comm) {
    constexpr int kLast = PARTCCL_SIGNALS - 1;
    Exchange exchange(driver, comm, kSmall);
    exchange.Register();
    const Rank &rank = driver.ranks()[0];
    if (rank.number == 0) {
      for (int i = 0; i < 5; i++) MUST(Signal(comm, rank, 1));
      MUST(Signal(comm, rank, 1, kLast));
      MUST(ncclPutSignal(nullptr, 0, ncclInt8, 1, nullptr, 0, kLast, 0, 0, comm[rank],
                         rank.streams[0]));
      SleepMicroseconds(30000);
      MUST(exchange.Put(rank, 1, kLast));
    } else {
      MUST(exchange.Wait(rank, 0, 0, 1));
      MUST(exchange.Wait(rank, 0, 1, kLast));
      MUST(exchange.Wait(rank, 0, 2, kLast));
      MUST(exchange.Wait(rank, 0, 5));
      exchange.Expect(rank, 0, 0, 1);
    }
    exchange.Check();
  });
}

JOB_TEST(OneSided, OneWaitTakesManyDescriptors, Threads(2)) {
  constexpr int kSignals = 300;
  const Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  if (rank.number == 0) {
    for (int i = 1; i < kSignals; i++) MUST(Signal(comm, rank, 1));
    SleepMicroseconds(20000);
    MUST(exchange.Put(rank, 1));
  } else {
    std::vector<ncclWaitSignalDesc_t> waits(kSignals, {1, 0, 0, 0});
    MUST(ncclWaitSignal(kSignals, waits.data(), comm[rank], rank.streams[0]));
    exchange.Expect(rank, 0, 0, 1);
  }
  exchange.Check();
}

JOB_TEST(OneSided, ShareAGroupWithAllReduces, Grouped(3), Processes(2)) {
  const Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  Batch batch(driver, Sums({100, 70001}));
  {
    const Group group;
    batch.Issue(comm, 0);
    exchange.IssueAllToAll();
    batch.Issue(comm, 1);
  }
  exchange.ExpectAllToAll();
  exchange.Check();
  batch.Check();
}

JOB_TEST(OneSided, EachReplayWaitsForItsOwnSignals, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(2)), Grouped(3, Streams::kShared)) {
  OnEachGinType(driver, [&](const Comm &comm) {
    for (const size_t bytes : {kSmall, size_t{1200007}}) {
      Exchange exchange(driver, comm, bytes);
      exchange.Register();
      Graphs graphs(driver, [&] { exchange.IssueAllToAll(); });
      for (int replay = 0; replay < 3; replay++) {
        if (driver.drives(replay % 2)) SleepMicroseconds(10000);
        graphs.Launch(0, -1);
        exchange.ExpectAllToAll();
        exchange.Check();
        exchange.Reset();
      }
      exchange.RunAllToAll();
      driver.Barrier();
    }
  });
}

JOB_TEST(OneSided, BadArguments, Grouped(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  ncclComm_t handle = comm[rank];
  client_stream stream = rank.streams[0];
  ncclWindow_t window = exchange.window(rank);
  const void *good = exchange.Outbox(rank, 1);
  const auto put = [&](const void *from, size_t count, ncclDataType_t type, int peer, size_t at) {
    return ncclPutSignal(from, count, type, peer, window, at, 0, 0, 0, handle, stream);
  };
  const auto wait = [&](ncclWaitSignalDesc_t one) {
    return ncclWaitSignal(1, &one, handle, stream);
  };
  const size_t room = exchange.WindowBytes(1);
  EXPECT_REFUSAL(put(nullptr, 1, ncclInt8, 1, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, 1, ncclNumTypes, 1, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, 1, ncclInt8, 2, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, 1, ncclInt8, -1, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, 1, ncclInt32, 1, room - 3), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, 1, ncclInt8, 0, room - 1), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, 0, ncclInt8, 1, room + 1), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, 2, ncclInt8, 1, SIZE_MAX), ncclInvalidArgument);
  EXPECT_REFUSAL(put(good, (SIZE_MAX / 4) + 2, ncclInt32, 1, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(put(exchange.Inbox(rank, 0), 10, ncclInt8, 0, 9), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclPutSignal(good, 1, ncclInt8, 1, nullptr, 0, 0, 0, 0, handle, stream),
                 ncclInvalidArgument);
  EXPECT_REFUSAL(ncclSignal(1, PARTCCL_SIGNALS, 0, 0, handle, stream), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclSignal(1, -1, 0, 0, handle, stream), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclSignal(1, 0, 1, 0, handle, stream), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclSignal(1, 0, 0, 1, handle, stream), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclSignal(1, 0, 0, 0, nullptr, stream), ncclInvalidArgument);
  EXPECT_REFUSAL(wait({-1, 1, 0, 0}), ncclInvalidArgument);
  EXPECT_REFUSAL(wait({1, 2, 0, 0}), ncclInvalidArgument);
  EXPECT_REFUSAL(wait({1, 1, PARTCCL_SIGNALS, 0}), ncclInvalidArgument);
  EXPECT_REFUSAL(wait({1, 1, 0, 1}), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclWaitSignal(1, nullptr, handle, stream), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclWaitSignal(-1, nullptr, handle, stream), ncclInvalidArgument);
  EXPECT_EQ(ncclWaitSignal(0, nullptr, handle, stream), ncclSuccess);

  MUST(ncclGroupStart());
  MUST(exchange.Put(rank, 1));
  MUST(exchange.Wait(rank, 1));
  EXPECT_REFUSAL(put(good, 1, ncclInt8, 2, 0), ncclInvalidArgument);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
  exchange.Check();
  exchange.RunAllToAll();
}

JOB_TEST(OneSided, AreRefusedWithoutGinButWindowsWork, Grouped(2), Processes(2)) {
  driver.AllowWarnings();
  const Comm comm(driver, kDefaultPath, {{"NCCL_GIN_TYPE", "0"}});
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  driver.ForEachRank([&](const Rank &rank) {
    partcclDevComm_t device_comm;
    partcclDevWindow_t device_window;
    EXPECT_NE(exchange.window(rank), nullptr);
    EXPECT_ERROR(exchange.Put(rank, 0), ncclInvalidUsage, "NCCL_GIN_TYPE");
    EXPECT_REFUSAL(Signal(comm, rank, 0), ncclInvalidUsage);
    EXPECT_REFUSAL(exchange.Wait(rank, 0), ncclInvalidUsage);
    EXPECT_REFUSAL(partcclGetDevComm(comm[rank], &device_comm), ncclInvalidUsage);
    EXPECT_REFUSAL(partcclGetDevWindow(comm[rank], exchange.window(rank), &device_window),
                   ncclInvalidUsage);
  });
  exchange.Check();
  RunCalls(driver, comm, Sums({100}));
}

// The last rank puts once and goes, while the others wait for a second put.
void LoseLastRank(Driver &driver, Comm &comm, const std::function<void()> &go) {
  driver.AllowWarnings();
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  exchange.RunAllToAll();
  driver.Barrier();
  if (driver.drives(driver.last_rank())) {
    SleepMicroseconds(20000);
    go();
    return;
  }
  EXPECT_ERROR(comm.AwaitError(exchange.Wait(driver.ranks()[0], driver.last_rank())),
               ncclRemoteError, "rank " + std::to_string(driver.last_rank()));
}

JOB_TEST(OneSided, AWaitEndsIfItsPeerLeaves, Threads(2), Processes(3)) {
  for (const auto end : {ncclCommDestroy, ncclCommAbort}) {
    OnEachGinType(driver, [&](Comm &comm) { LoseLastRank(driver, comm, [&] { comm.End(end); }); });
  }
}

// On a GPU the calls are replays, which only their kernels can note.
JOB_TEST(OneSided, AreListedAfterAnError, Processes(2)) {
  driver.AllowWarnings();
  Comm comm(driver);
  Exchange exchange(driver, comm, 70001);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  const auto issue = [&] {
    MUST(exchange.Put(rank, 1 - rank.number, 3));
    MUST(Signal(comm, rank, 1 - rank.number, 4));
  };
  std::optional<Graphs> graphs;
  if (driver.on_gpu()) graphs.emplace(driver, issue);
  driver.on_gpu() ? graphs->Launch(0, -1) : issue();
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  if (rank.number == 1) {
    comm.End(ncclCommDestroy);
    return;
  }
  EXPECT_ERROR(comm.AwaitError(exchange.Wait(rank, 1, 2, 4)), ncclRemoteError, "rank 1");
  EXPECT_PRED_FORMAT2(
      testing::IsSubstring,
      "rank 0 was seen to start, latest first: WaitSignal(2 x sigIdx 4) from rank 1; "
      "Signal(sigIdx 4) to rank 1; PutSignal(70001 bytes, sigIdx 3) to rank 1\n",
      driver.TakeOutput());
}

JOB_TEST(OneSided, DestroyWaitsForTheRanksOwnWait, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(2))) {
  Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  if (rank.number == 0) {
    SleepMicroseconds(20000);
    MUST(exchange.Put(rank, 1));
  } else {
    MUST(exchange.Wait(rank, 0));
    comm.End(ncclCommDestroy);
    exchange.Expect(rank, 0, 0, 1);
  }
  exchange.Check();
  driver.Barrier();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

JOB_TEST(OneSided, APutOutlivesItsSender, Threads(2), Processes(2)) {
  OnEachGinType(driver, [&](Comm &comm) {
    Exchange exchange(driver, comm, 1200007);
    exchange.Register();
    const Rank &rank = driver.ranks()[0];
    if (rank.number == 0) {
      MUST(exchange.Put(rank, 1));
      comm.End(ncclCommDestroy);
    }
    driver.Barrier();
    if (rank.number == 0) return;
    MUST(exchange.Wait(rank, 0));
    exchange.Expect(rank, 0, 0, 1);
    exchange.Check();
    EXPECT_EQ(comm.AsyncError(), ncclSuccess);
  });
}

// As PyTorch's watchdog does.
JOB_TEST(OneSided, DeregisterAndAbortEndAStuckStream, Only(Needs::kGpu, Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  if (rank.number != 0) return;
  MUST(exchange.Wait(rank, 1));
  MUST(exchange.Put(rank, 1));
  MUST(ncclCommDeregister(comm[rank], exchange.window(rank)));
  comm.End(ncclCommAbort);
  EXPECT_TRUE(driver.Drain());
}

// The put is stuck behind a wait until both ranks have deregistered, and the peer has freed.
JOB_TEST(OneSided, AQueuedPutKeepsItsTargetMapped, Only(Needs::kGpu, Processes(2))) {
  const Comm comm(driver);
  Exchange exchange(driver, comm, kSmall, Memory::kVirtualExportable);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  if (rank.number == 0) {
    MUST(exchange.Wait(rank, 1));
    MUST(exchange.Put(rank, 1));
  }
  driver.Barrier();
  MUST(ncclCommWindowDeregister(comm[rank], exchange.window(rank)));
  exchange.window(rank) = nullptr;
  if (rank.number == 1) {
    exchange.Free(rank);
    // Until the other process has had its chance to unmap.
    SleepMicroseconds(300000);
    MUST(Signal(comm, rank, 0));
    MUST(exchange.Wait(rank, 0));
  }
  EXPECT_TRUE(driver.Drain());
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

struct DeviceHandles {
  DeviceHandles(const Comm &host_comm, Exchange &exchange, const Rank &rank) {
    MUST(partcclGetDevComm(host_comm[rank], &comm));
    MUST(partcclGetDevWindow(host_comm[rank], exchange.window(rank), &window));
  }

  partcclDevComm_t comm{};
  partcclDevWindow_t window{};
};

constexpr int kDeviceSignal = 7;

bool PutFromKernel(const DeviceHandles &own, const Exchange &exchange, const Rank &rank, int peer) {
  const size_t offset = exchange.InboxOffset(own.comm.rank);
  const void *from = exchange.Outbox(rank, peer);
  const size_t bytes = exchange.message_bytes();
  switch ((own.comm.rank + peer) % 4) {
    case 0:
      return partcclPutSignal(own.comm, peer, own.window, offset, from, bytes, kDeviceSignal);
    case 1:
      return partcclBlockPutSignal(own.comm, peer, own.window, offset, from, bytes, kDeviceSignal);
    case 2:
      return partcclPut(own.comm, peer, own.window, offset, from, bytes) &&
             partcclSignal(own.comm, peer, kDeviceSignal);
    default:
      return partcclBlockPut(own.comm, peer, own.window, offset, from, bytes) &&
             partcclSignal(own.comm, peer, kDeviceSignal);
  }
}

// On the CPU the calling thread is the kernel. This is the communicator's `round`th use of it.
void RunAllToAllInKernels(const Comm &comm, Exchange &exchange, uint64_t round) {
  exchange.ForEachMember([&](const Rank &rank) {
    const DeviceHandles own(comm, exchange, rank);
    EXPECT_EQ(own.comm.rank, exchange.PeerNumber(rank));
    EXPECT_EQ(own.comm.nRanks, exchange.size());
    for (int peer = 0; peer < exchange.size(); peer++) {
      EXPECT_TRUE(PutFromKernel(own, exchange, rank, peer));
    }
  });
  exchange.ForEachMember([&](const Rank &rank) {
    const DeviceHandles own(comm, exchange, rank);
    for (int peer = 0; peer < exchange.size(); peer++) {
      EXPECT_TRUE(partcclBlockWaitSignal(own.comm, peer, kDeviceSignal, round));
      EXPECT_EQ(partcclReadSignal(own.comm, peer, kDeviceSignal), round);
    }
    EXPECT_TRUE(partcclFlush(own.comm));
  });
  exchange.ExpectAllToAll();
  exchange.Check();
}

JOB_TEST(InKernels, AllToAll, Only(Needs::kCpu, Threads(3)), Only(Needs::kCpu, Processes(3)),
         Only(Needs::kCpu, MixedGrouped())) {
  OnEachGinType(driver, [&](const Comm &comm) {
    uint64_t round = 0;
    for (const size_t bytes : {1, 4099, 700001}) {
      Exchange exchange(driver, comm, bytes, Memory::kSegments);
      exchange.Register();
      RunAllToAllInKernels(comm, exchange, ++round);
    }
  });
}

JOB_TEST(InKernels, AFlushCompletesPuts, Only(Needs::kCpu, Processes(2))) {
  OnEachGinType(driver, [&](const Comm &comm) {
    Exchange exchange(driver, comm, 1200007);
    exchange.Register();
    const Rank &rank = driver.ranks()[0];
    const DeviceHandles own(comm, exchange, rank);
    for (int peer = 0; peer < driver.size(); peer++) {
      EXPECT_TRUE(partcclPut(own.comm, peer, own.window, exchange.InboxOffset(rank.number),
                             exchange.Outbox(rank, peer), exchange.message_bytes()));
    }
    EXPECT_TRUE(partcclFlush(own.comm));
    driver.Barrier();
    exchange.ExpectAllToAll();
    exchange.Check();
  });
}

JOB_TEST(InKernels, AWaitEndsAndALatePutIsHarmlessIfThePeerLeaves, Only(Needs::kCpu, Threads(2)),
         Only(Needs::kCpu, Processes(2))) {
  OnEachGinType(driver, [&](Comm &comm) {
    Exchange exchange(driver, comm, kSmall,
                      driver.placement().processes == 1 ? Memory::kPlain : Memory::kNccl);
    exchange.Register();
    const Rank &rank = driver.ranks()[0];
    const DeviceHandles own(comm, exchange, rank);
    driver.Barrier();
    if (rank.number == 1) {
      EXPECT_TRUE(partcclSignal(own.comm, 0, 0));
      comm.End(ncclCommDestroy);
      exchange.Free(rank);
    } else {
      EXPECT_FALSE(partcclWaitSignal(own.comm, 1, 0, 2));
      EXPECT_TRUE(partcclWaitSignal(own.comm, 1, 0, 1));
    }
    driver.Barrier();
    if (rank.number == 1) return;
    EXPECT_TRUE(PutFromKernel(own, exchange, rank, 1));
    EXPECT_TRUE(partcclFlush(own.comm));
    EXPECT_EQ(comm.AsyncError(), ncclSuccess);
  });
}

// Rank 1 aborts, or deregisters after a failure.
void TakeBack(Comm &comm, Exchange &exchange, const Rank &rank, bool aborts) {
  const Deadline deadline(SOURCE("taking back"), kAbortLimit);
  if (aborts) {
    comm.End(ncclCommAbort);
  } else {
    MUST(ncclCommRevoke(comm[rank], 0));
    MUST(ncclCommWindowDeregister(comm[rank], exchange.window(rank)));
    exchange.window(rank) = nullptr;
  }
}

constexpr unsigned char kReused = 0xee;

// Rank 0 puts until it is refused. Gives the bytes that changed after rank 1 had reused its window.
size_t TakeBackAmidPuts(Driver &driver, Comm &comm, bool aborts, bool stops_sender) {
  Exchange exchange(driver, comm, 600011);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  const DeviceHandles own(comm, exchange, rank);
  unsigned char *inbox = exchange.Inbox(rank, 0);
  const size_t bytes = exchange.message_bytes();
  driver.Barrier();
  if (rank.number == 0) {
    const auto put = aborts ? partcclPutSignal : partcclBlockPutSignal;
    while (put(own.comm, 1, own.window, 0, exchange.Outbox(rank, 1), bytes, 0)) continue;
    EXPECT_FALSE(partcclPut(own.comm, 1, own.window, 0, exchange.Outbox(rank, 1), 1));
    partcclFlush(own.comm);
    EXPECT_ERROR(comm.AsyncError(), ncclRemoteError, "rank 1");
  } else {
    EXPECT_TRUE(partcclWaitSignal(own.comm, 0, 0, 3));
    const auto reuse = [&] {
      TakeBack(comm, exchange, rank, aborts);
      std::fill_n(inbox, bytes, kReused);
    };
    stops_sender ? driver.Stop(0, reuse) : reuse();
  }
  driver.Barrier();
  return rank.number == 0 ? 0 : bytes - std::count(inbox, inbox + bytes, kReused);
}

JOB_TEST(InKernels, NoPutLandsInAWindowThatWasTakenBack, Only(Needs::kCpu, Threads(2)),
         Only(Needs::kCpu, Processes(2))) {
  driver.AllowWarnings();
  for (const bool aborts : {true, false}) {
    OnEachGinType(driver,
                  [&](Comm &comm) { EXPECT_EQ(TakeBackAmidPuts(driver, comm, aborts, false), 0); });
  }
}

JOB_TEST(InKernels, AStoppedSenderHoldsUpNoAbortAndEndsOnlyItsPiece,
         Only(Needs::kCpu, Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver);
  EXPECT_LE(TakeBackAmidPuts(driver, comm, true, true), 256 << 10);
}

void ReplayLate(Driver &driver, Comm &comm, size_t bytes, bool aborts) {
  Exchange exchange(driver, comm, bytes, Memory::kPlain);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  // On CUDA this sends host calls through the helper thread too, if there is one.
  const DeviceHandles own(comm, exchange, rank);
  Graphs graphs(driver, [&] { MUST(exchange.Put(rank, 1 - rank.number)); });
  if (rank.number == 1) TakeBack(comm, exchange, rank, aborts);
  driver.Barrier();
  if (rank.number == 0) {
    graphs.Launch(0, -1);
    EXPECT_ERROR(comm.AwaitError(ncclSuccess), ncclRemoteError, "rank 1");
  }
  driver.Barrier();
  exchange.Check();
}

JOB_TEST(OneSided, NoReplayLandsInAWindowThatWasTakenBack, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(2))) {
  driver.AllowWarnings();
  OnEachGinType(driver, [&](Comm &comm) { ReplayLate(driver, comm, kSmall, true); });
  OnEachGinType(driver, [&](Comm &comm) { ReplayLate(driver, comm, 300007, false); });
}

// Both ranks' streams are held by a wait for rank 2, so the owner's own calls have not ended.
JOB_TEST(OneSided, NoQueuedPutLandsAfterAnAbort, Only(Needs::kGpu, Processes(3))) {
  driver.AllowWarnings();
  const Comm other(driver);
  Comm comm(driver);
  Exchange exchange(driver, comm, 300007);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  if (rank.number != 2) {
    ncclWaitSignalDesc_t wait = {1, 2, 0, 0};
    MUST(ncclWaitSignal(1, &wait, other[rank], rank.streams[0]));
    MUST(exchange.Put(rank, 1 - rank.number));
  }
  driver.Barrier();
  if (rank.number == 1) TakeBack(comm, exchange, rank, true);
  driver.Barrier();
  if (rank.number == 2) MUST(Signal(other, rank, 0));
  if (rank.number == 0) EXPECT_ERROR(comm.AwaitError(ncclSuccess), ncclRemoteError, "rank 1");
  driver.Barrier();
  if (rank.number == 2) MUST(Signal(other, rank, 1));
  if (rank.number == 1) exchange.Check();
}

JOB_TEST(InKernels, BadArguments, Only(Needs::kCpu, Processes(2))) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  Exchange unshared(driver, comm, kSmall, Memory::kPlain);
  exchange.Register();
  unshared.Register();
  const Rank &rank = driver.ranks()[0];
  DeviceHandles own(comm, exchange, rank);
  const void *from = exchange.Outbox(rank, 0);
  EXPECT_FALSE(partcclPut(own.comm, 2, own.window, 0, from, 1));
  EXPECT_FALSE(partcclBlockPut(own.comm, 0, own.window, exchange.WindowBytes(0), from, 1));
  EXPECT_FALSE(partcclPut(own.comm, 1, own.window, SIZE_MAX, from, 2));
  EXPECT_FALSE(partcclPutSignal(own.comm, 0, own.window, 0, from, 1, -1));
  EXPECT_FALSE(partcclSignal(own.comm, 0, PARTCCL_SIGNALS));
  EXPECT_FALSE(partcclWaitSignal(own.comm, -1, 0, 1));
  EXPECT_ERROR(partcclGetDevCommOfLayout(PARTCCL_PORT_LAYOUT + 1, comm[rank], &own.comm),
               ncclInvalidUsage, "layout");
  EXPECT_ERROR(partcclGetDevWindow(comm[rank], unshared.window(rank), &own.window),
               ncclInvalidUsage, "could not be shared");
  EXPECT_REFUSAL(partcclGetDevWindow(comm[rank], nullptr, &own.window), ncclInvalidArgument);
  EXPECT_REFUSAL(partcclGetDevComm(comm[rank], nullptr), ncclInvalidArgument);
  driver.Barrier();
  exchange.Check();
}

// Its rank i is the job's rank members[i].
std::vector<ncclComm_t> JoinSubset(Driver &driver, const std::vector<int> &members) {
  const ncclUniqueId id = driver.NewId();
  const int size = static_cast<int>(members.size());
  std::vector<ncclComm_t> handles(driver.ranks().size());
  MUST(driver.Together([&](const Rank &rank) {
    const auto peer =
        static_cast<int>(std::find(members.begin(), members.end(), rank.number) - members.begin());
    return peer == size ? ncclSuccess : ncclCommInitRank(&handles[rank.local], size, id, peer);
  }));
  return handles;
}

JOB_TEST(OneSided, PeersAreRanksOfTheSubCommunicator, Only(Needs::kCpu, Threads(4)), Grouped(4),
         Processes(4), MixedGrouped()) {
  const Comm whole(driver);
  Exchange everyone(driver, whole, kSmall);
  everyone.Register();
  for (const Settings &settings : EachGinType()) {
    const ScopedSettings scope(driver, settings);
    const std::vector<int> members = settings.empty() ? std::vector{3, 0, 2} : std::vector{2, 3, 1};
    const Comm subset(driver, JoinSubset(driver, members));
    Exchange exchange(driver, subset, 4099, [](int) { return Memory::kNccl; }, members);
    exchange.Register();
    exchange.RunAllToAll();
    if (driver.on_gpu()) continue;
    exchange.Reset();
    RunAllToAllInKernels(subset, exchange, 1);
  }
  everyone.RunAllToAll();
}

JOB_TEST(OneSided, AWaitEndsIfItsPeerDies, Processes(2)) {
  Comm comm(driver);
  LoseLastRank(driver, comm, [&] { driver.Die(); });
}

// Rank 2 dies while its helper thread copies. The others go on without it.
JOB_TEST(InKernels, ADeathIsNamedAndShrinkWorks, Only(Needs::kCpu, Processes(3))) {
  driver.AllowWarnings();
  const Comm comm(driver, kDefaultPath, {{"NCCL_GIN_TYPE", "2"}});
  Exchange exchange(driver, comm, 1200007);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  const DeviceHandles own(comm, exchange, rank);
  driver.Barrier();
  for (int peer = 0; peer < driver.size(); peer++) {
    if (peer != rank.number) PutFromKernel(own, exchange, rank, peer);
  }
  if (rank.number == 2) driver.Die();
  EXPECT_FALSE(partcclWaitSignal(own.comm, 2, kDeviceSignal, 2));
  EXPECT_ERROR(comm.AsyncError(), ncclRemoteError, "rank 2");
  int dead = 2;
  ncclComm_t handle = nullptr;
  MUST(ncclCommShrink(comm[rank], &dead, 1, &handle, nullptr, NCCL_SHRINK_ABORT));
  const Comm rest(driver, std::vector{handle});
  Exchange again(driver, rest, kSmall, [](int) { return Memory::kNccl; }, {0, 1});
  again.Register();
  again.RunAllToAll();
}

}  // namespace
