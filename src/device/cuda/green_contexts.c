// Which SMs a green context has. The driver tells only how many, so a kernel goes and looks.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "device/cuda/cuda_device.h"

enum { SURVEY_PATIENCE_MICROSECONDS = 500000, SURVEY_POLL_MICROSECONDS = 20 };

struct surveyed {
  struct surveyed *next;
  struct unit_set units;
};

ncclResult_t cuda_green_context_id(CUgreenCtx green, uint64_t *id) {
  CUcontext context = NULL;
  unsigned long long number = 0;
  TRY(CU(cuCtxFromGreenCtx, &context, green));
  TRY(CU(cuCtxGetId, context, &number));
  *id = number + 1;
  return ncclSuccess;
}

// The kernel can be queued behind one that waits for this very thread, hence the time limit.
static ncclResult_t run_survey(struct cuda_device *device, CUstream stream, int units) {
  memset(device->survey_marks, 0, SURVEY_UNITS);
  const CUlaunchConfig shape = {
      units * RESIDENT_BLOCKS_PER_UNIT, 1, 1, BLOCK_THREADS, 1, 1, .hStream = stream};
  void *arguments[] = {(void *)&device->survey_marks};
  TRY(CU(cuLaunchKernelEx, &shape, device->survey_kernel, arguments, NULL));
  const int64_t deadline = clock_microseconds() + SURVEY_PATIENCE_MICROSECONDS;
  while (!device->survey_is_stuck && cuda.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {
    usleep(SURVEY_POLL_MICROSECONDS);
    device->survey_is_stuck = clock_microseconds() > deadline;
  }
  return ncclSuccess;
}

static ncclResult_t survey(struct cuda_device *device, CUgreenCtx green, struct unit_set *units) {
  IN_CONTEXT(device->common.context);
  CUdevResource resource = {0};
  TRY(CU(cuGreenCtxGetDevResource, green, &resource, CU_DEV_RESOURCE_TYPE_SM));
  unit_set_fill(units, (int)resource.sm.smCount);
  if (device->survey_is_stuck) return ncclSuccess;

  CUstream stream = NULL;
  TRY(CU(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0));
  const ncclResult_t result = run_survey(device, stream, units->count);
  cuda.cuStreamDestroy(stream);
  TRY(result);

  struct unit_set seen = {units->green_context, units->count, {0}};
  for (int unit = 0; unit < SURVEY_UNITS; unit++) {
    seen.mask[unit / 64] |= (uint64_t)device->survey_marks[unit] << (unit % 64);
  }
  if (unit_set_mask_size(&seen) >= units->count) *units = seen;
  return ncclSuccess;
}

static bool recall(const struct cuda_device *device, struct unit_set *units) {
  for (const struct surveyed *known = device->surveyed; known; known = known->next) {
    if (known->units.green_context == units->green_context) {
      *units = known->units;
      return true;
    }
  }
  return false;
}

static ncclResult_t survey_and_remember(struct cuda_device *device, CUgreenCtx green,
                                        struct unit_set *units) {
  TRY(survey(device, green, units));
  struct surveyed *entry = malloc(sizeof *entry);
  if (!entry) return FAIL_NO_MEMORY();
  *entry = (struct surveyed){device->surveyed, *units};
  device->surveyed = entry;
  return ncclSuccess;
}

ncclResult_t cuda_green_context_units(struct cuda_device *device, CUgreenCtx green,
                                      struct unit_set *units) {
  TRY(cuda_green_context_id(green, &units->green_context));
  if (recall(device, units)) return ncclSuccess;
  pthread_mutex_lock(&device->survey_mutex);
  const ncclResult_t result =
      recall(device, units) ? ncclSuccess : survey_and_remember(device, green, units);
  pthread_mutex_unlock(&device->survey_mutex);
  return result;
}
