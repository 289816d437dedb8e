// Operators that users make.
#include <string.h>

#include "api/api.h"
#include "comm/scaled_sum.h"

API(ncclResult_t, ncclRedOpCreatePreMulSum,
    (ncclRedOp_t * op, void *scalar, ncclDataType_t datatype, ncclScalarResidence_t residence,
     ncclComm_t comm)) {
  TRY(comm_check_handle(comm, API_NAME));
  REQUIRE_POINTER(op);
  REQUIRE_POINTER(scalar);
  TRY(check_data_type(datatype));
  const size_t bytes = data_types[datatype].bytes;
  struct scaled_sum sum = {.type = datatype, .scalar_is_address = residence == ncclScalarDevice};
  if (residence == ncclScalarHostImmediate) {
    memcpy(&sum.scalar, scalar, bytes);
  } else if (residence != ncclScalarDevice) {
    return FAIL(ncclInvalidArgument, "%d is not a residence for a scalar", (int)residence);
  } else if ((uintptr_t)scalar % bytes != 0) {
    return FAIL(ncclInvalidArgument, "the scalar at %p is not aligned for its type", scalar);
  } else {
    sum.scalar = (uintptr_t)scalar;
  }
  TRY(scaled_sum_create(comm, &sum));
  *op = sum.handle;
  return ncclSuccess;
}

API(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm)) {
  TRY(comm_check_handle(comm, API_NAME));
  return scaled_sum_destroy(comm, op);
}
