// Two ranks pass a buffer back and forth from inside their kernels, and each adds 1 to a few of its
// words before it passes it on. This one source builds for CUDA, HIP and the CPU.
#include <partccl_device.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "runtime.h"

namespace {

constexpr int kRanks = 2;
constexpr size_t kLargeBytes = size_t{kOnGpu ? 64 : 4} << 20U;

struct Rank {
  int device;
  ncclComm_t comm;
  uint32_t *ball;
  ncclWindow_t window;
  partcclDevComm_t device_comm;
  partcclDevWindow_t device_window;
};

// Each block has a slice of the ball. Hop 0 goes from rank 0 to rank 1, hop 1 back, and so on.
KERNEL void Play(partcclDevComm_t comm, partcclDevWindow_t window, uint32_t *ball,
                 size_t slice_bytes, int hops, int first_signal, uint64_t signals_before) {
  const int peer = 1 - comm.rank;
  const int signal = first_signal + BLOCK;
  const size_t offset = BLOCK * slice_bytes;
  uint32_t *slice = ball + (offset / sizeof *ball);
  uint64_t arrivals = signals_before;
  for (int hop = 0; hop < hops; hop++) {
    if (hop % 2 == comm.rank) {
      if (partcclBlockThread() == 0) slice[0]++;
      if (!partcclBlockPutSignal(comm, peer, window, offset, slice, slice_bytes, signal)) return;
    } else if (!partcclBlockWaitSignal(comm, peer, signal, ++arrivals)) {
      return;
    }
  }
}

void Check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "%s\n", ncclGetLastError(nullptr));
  std::exit(1);
}

void Connect(std::array<Rank, kRanks> &ranks) {
  const std::array<int, kRanks> devices = {0, 1 % DeviceCount()};
  if (devices[1] == 0) setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
  std::array<ncclComm_t, kRanks> comms{};
  Check(ncclCommInitAll(comms.data(), kRanks, devices.data()));

  Check(ncclGroupStart());
  for (int i = 0; i < kRanks; i++) {
    Rank &rank = ranks[i];
    rank.device = devices[i];
    rank.comm = comms[i];
    SelectDevice(rank.device);
    Check(ncclMemAlloc(reinterpret_cast<void **>(&rank.ball), kLargeBytes));
    Check(ncclCommWindowRegister(rank.comm, rank.ball, kLargeBytes, &rank.window, 0));
  }
  Check(ncclGroupEnd());

  for (Rank &rank : ranks) {
    Check(partcclGetDevComm(rank.comm, &rank.device_comm));
    Check(partcclGetDevWindow(rank.comm, rank.window, &rank.device_window));
  }
}

// Checks the ball afterwards, and gives the seconds that a hop took. `hops` is even.
double Rally(const std::array<Rank, kRanks> &ranks, size_t bytes, int blocks, int hops,
             int first_signal, uint64_t signals_before) {
  std::vector<uint32_t> words(bytes / sizeof(uint32_t));
  Copy(ranks[1].ball, words.data(), bytes);
  std::iota(words.begin(), words.end(), hops);
  Copy(ranks[0].ball, words.data(), bytes);

  std::array<Stream, kRanks> streams = {Stream(ranks[0].device), Stream(ranks[1].device)};
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRanks; i++) {
    streams[i].Launch(Play, blocks, bytes / blocks < 1024 ? 64 : 1024, ranks[i].device_comm,
                      ranks[i].device_window, ranks[i].ball, bytes / blocks, hops, first_signal,
                      signals_before);
  }
  for (Stream &stream : streams) stream.Wait();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  for (int block = 0; block < blocks; block++) words[block * (words.size() / blocks)] += hops;
  std::vector<uint32_t> got(words.size());
  for (const Rank &rank : ranks) {
    ncclResult_t state = ncclSuccess;
    Check(ncclCommGetAsyncError(rank.comm, &state));
    Check(state);
  }
  Copy(got.data(), ranks[0].ball, bytes);
  if (got != words) {
    std::fprintf(stderr, "the ball of %zu bytes came back wrong\n", bytes);
    std::exit(1);
  }
  return time.count() / hops;
}

// Signals only count up, so the timed rally goes on from the warm-up's one.
double Time(const std::array<Rank, kRanks> &ranks, size_t bytes, int blocks, int hops,
            int first_signal) {
  Rally(ranks, bytes, blocks, 2, first_signal, 0);
  return Rally(ranks, bytes, blocks, hops, first_signal, 1);
}

}  // namespace

int main() {
  std::array<Rank, kRanks> ranks{};
  Connect(ranks);
  const double small = Time(ranks, 8, 1, 2000, 0);
  std::printf("%s: a put of 8 bytes and its signal take %.2f us\n", kRuntimeName, small * 1e6);
  const double large = Time(ranks, kLargeBytes, kOnGpu ? 16 : 1, 40, 1);
  std::printf("%s: puts of %zu MiB move %.1f GB/s\n", kRuntimeName, kLargeBytes >> 20U,
              kLargeBytes / large * 1e-9);
  for (const Rank &rank : ranks) {
    Check(ncclCommWindowDeregister(rank.comm, rank.window));
    Check(ncclCommDestroy(rank.comm));
    Check(ncclMemFree(rank.ball));
  }
  std::puts("The data is right.");
}
