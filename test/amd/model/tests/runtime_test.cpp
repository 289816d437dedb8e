// The model of HIP refuses what HIP 6.3 refuses.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "runtime/virtual_memory.h"

#define OK(call) ASSERT_EQ(call, hipSuccess)

namespace {

constexpr size_t kPage = 4096;

class Runtime : public testing::Test {
 protected:
  void SetUp() override {
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    OK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    OK(hipEventCreate(&event));
    OK(hipMalloc(reinterpret_cast<void **>(&memory), kPage));
  }
  void TearDown() override {
    OK(hipFree(memory));
    OK(hipEventDestroy(event));
    OK(hipStreamDestroy(other));
    OK(hipStreamDestroy(stream));
  }

  hipStream_t stream = nullptr;
  hipStream_t other = nullptr;
  hipEvent_t event = nullptr;
  hipGraph_t graph = nullptr;
  char *memory = nullptr;
};

hipError_t Create(hipMemGenericAllocationHandle_t *handle, hipMemAllocationHandleType type) {
  const AllocationProperties properties = {
      hipMemAllocationTypePinned, type, {hipMemLocationTypeDevice, 0}, nullptr, 0};
  return hipMemCreate(handle, kPage, reinterpret_cast<const hipMemAllocationProp *>(&properties),
                      0);
}

TEST_F(Runtime, PartitionsOfAPackageDifferOnlyInTheirFunction) {
  std::array<hipUUID, 2> uuids{};
  std::array<char, 16> bus_id{};
  OK(hipDeviceGetUuid(uuids.data(), 0));
  OK(hipDeviceGetUuid(&uuids[1], 7));
  EXPECT_EQ(std::memcmp(uuids.data(), &uuids[1], sizeof(hipUUID)), 0);
  OK(hipDeviceGetPCIBusId(bus_id.data(), bus_id.size(), 7));
  EXPECT_STREQ(bus_id.data(), "0000:05:00.7");
  EXPECT_EQ(hipSetDevice(63), hipErrorInvalidDevice);
  EXPECT_EQ(hipGetLastError(), hipErrorInvalidDevice);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
}

TEST_F(Runtime, AnEventBelongsToItsDevice) {
  OK(hipSetDevice(1));
  EXPECT_EQ(hipEventRecord(event, nullptr), hipErrorInvalidHandle);
  OK(hipSetDevice(0));
}

TEST_F(Runtime, ACopyMustStayInItsAllocation) {
  std::array<char, kPage + 1> host{};
  EXPECT_EQ(hipMemcpyAsync(memory, host.data(), host.size(), hipMemcpyDefault, stream),
            hipErrorInvalidValue);
}

TEST_F(Runtime, AnIpcHandleIsNotForItsExporter) {
  hipIpcMemHandle_t handle;
  void *opened = nullptr;
  OK(hipIpcGetMemHandle(&handle, memory));
  EXPECT_EQ(hipIpcOpenMemHandle(&opened, handle, 0), hipErrorInvalidValue);
  EXPECT_EQ(hipIpcOpenMemHandle(&opened, handle, 1), hipErrorInvalidContext);
}

TEST_F(Runtime, VirtualMemoryTravelsByDescriptorOnly) {
  hipMemGenericAllocationHandle_t made = nullptr;
  hipMemGenericAllocationHandle_t imported = nullptr;
  int descriptor = -1;
  char *base = nullptr;
  const auto posix = hipMemHandleTypePosixFileDescriptor;
  OK(Create(&made, posix));
  OK(hipMemExportToShareableHandle(&descriptor, made, posix, 0));
  OK(hipMemImportFromShareableHandle(&imported, &descriptor, posix));
  close(descriptor);
  OK(hipMemAddressReserve(reinterpret_cast<void **>(&base), 2 * kPage, 0, nullptr, 0));
  OK(hipMemMap(base, kPage, 0, made, 0));
  OK(hipMemMap(base + kPage, kPage, 0, imported, 0));
  EXPECT_EQ(hipMemsetAsync(base, 7, kPage, stream), hipErrorInvalidValue) << "no access yet";
  const hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
  OK(hipMemSetAccess(base, 2 * kPage, &access, 1));
  OK(hipMemsetAsync(base, 7, kPage, stream));
  OK(hipStreamSynchronize(stream));
  EXPECT_EQ(base[kPage], 7);
  hipIpcMemHandle_t handle;
  EXPECT_EQ(hipIpcGetMemHandle(&handle, base), hipErrorInvalidValue);
}

TEST_F(Runtime, OnlyMemoryMadeForItCanBeExported) {
  hipMemGenericAllocationHandle_t made = nullptr;
  int descriptor = -1;
  OK(Create(&made, hipMemHandleTypeNone));
  EXPECT_EQ(
      hipMemExportToShareableHandle(&descriptor, made, hipMemHandleTypePosixFileDescriptor, 0),
      hipErrorInvalidValue);
  OK(hipMemRelease(made));
}

TEST_F(Runtime, CapturedWorkRunsOnlyAtEachReplay) {
  hipGraphExec_t replay = nullptr;
  memory[0] = memory[1] = 0;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  OK(hipMemcpyAsync(memory + 1, memory, 1, hipMemcpyDefault, stream));
  OK(hipMemsetAsync(memory, 9, 1, stream));
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
  OK(hipGraphDestroy(graph));
  for (const int copied : {0, 9}) {
    OK(hipGraphLaunch(replay, other));
    OK(hipStreamSynchronize(other));
    EXPECT_EQ(memory[1], copied);
  }
  OK(hipGraphExecDestroy(replay));
}

TEST_F(Runtime, WaitingDuringACaptureInvalidatesIt) {
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  OK(hipStreamSynchronize(other));
  EXPECT_EQ(hipStreamSynchronize(stream), hipErrorStreamCaptureUnsupported);
  EXPECT_EQ(hipDeviceSynchronize(), hipErrorStreamCaptureUnsupported);
  EXPECT_EQ(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
}

TEST_F(Runtime, FreeingDuringAStrictCaptureInvalidatesIt) {
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  EXPECT_EQ(hipFree(memory), hipErrorStreamCaptureUnsupported);
  EXPECT_EQ(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
}

TEST_F(Runtime, AnEarlierEventOfACapturingStreamIsOutOfBounds) {
  OK(hipEventRecord(event, stream));
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  EXPECT_EQ(hipStreamWaitEvent(other, event, 0), hipErrorStreamCaptureIsolation);
  EXPECT_EQ(hipEventQuery(event), hipErrorCapturedEvent);
  EXPECT_EQ(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
}

TEST_F(Runtime, AForkedCaptureMustBeJoined) {
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  OK(hipEventRecord(event, stream));
  OK(hipStreamWaitEvent(other, event, 0));
  OK(hipMemsetAsync(memory, 1, 1, other));
  EXPECT_EQ(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureUnjoined);
}

}  // namespace
