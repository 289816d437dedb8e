// The element types and reduction operators, under nccl-tests' names.
#ifndef PARTCCL_TOOLS_PERF_ELEMENTS_H
#define PARTCCL_TOOLS_PERF_ELEMENTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nccl.h"

// The first five have ncclRedOp_t's values.
enum reduction { REDUCE_SUM, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN, REDUCE_AVG, REDUCE_MULSUM };

enum { MAX_ELEMENT_BYTES = 8 };

// Indexed by ncclDataType_t and by enum reduction, and ended by NULL.
extern const char *const type_names[];
extern const char *const reduction_names[];

size_t type_bytes(ncclDataType_t type);
bool type_is_float(ncclDataType_t type);
bool type_is_signed(ncclDataType_t type);
// The type holds every integer up to this magnitude exactly.
int64_t type_exact_limit(ncclDataType_t type);

// The bits of numerator / denominator. Integers truncate; floats round to nearest.
uint64_t element_encode(ncclDataType_t type, int64_t numerator, int denominator);

// MPI_DATATYPE_NULL and MPI_OP_NULL where MPI has no counterpart.
MPI_Datatype type_in_mpi(ncclDataType_t type);
MPI_Op reduction_in_mpi(enum reduction reduction);

#endif
