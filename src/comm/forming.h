// The part of init in which ranks agree with each other.
#ifndef PARTCCL_COMM_FORMING_H
#define PARTCCL_COMM_FORMING_H

#include "comm/init.h"

// A failure on any rank is one on all.
ncclResult_t form_communicator(const struct init *init);

#endif
