// What the exported functions share.
#ifndef PARTCCL_API_API_H
#define PARTCCL_API_API_H

#include "comm/group.h"
#include "core/error.h"
#include "core/overlap.h"

// Defines pNAME, and NAME as a weak alias that a profiler can override.
#define API(result, name, parameters)                             \
  __attribute__((weak, alias("p" #name))) result name parameters; \
  result p##name parameters

// The API function's own name, without its "p".
#define API_NAME (&__func__[1])

#define REQUIRE_POINTER(pointer) \
  TRY((pointer) ? ncclSuccess : FAIL(ncclInvalidArgument, "%s: " #pointer " is NULL", API_NAME))

static inline ncclResult_t check_data_type(ncclDataType_t type) {
  if ((unsigned)type < ncclNumTypes) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "%d is not a data type", (int)type);
}

#endif
