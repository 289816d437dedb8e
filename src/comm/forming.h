// The part of init in which ranks agree with each other.
#ifndef PARTCCL_COMM_FORMING_H
#define PARTCCL_COMM_FORMING_H

#include "comm/bootstrap/bootstrap.h"
#include "comm/init.h"

// `bootstrap` is NULL for a lone rank. A failure on any rank is one on all.
ncclResult_t form_communicator(const struct init *init, struct bootstrap *bootstrap);

#endif
