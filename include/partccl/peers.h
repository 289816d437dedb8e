/* What a kernel knows of its peers' fates. */
#ifndef PARTCCL_PEERS_H_
#define PARTCCL_PEERS_H_

#include "port.h"
#include "primitives.h"

PARTCCL_DEVICE uint32_t partcclDeparture(const partcclPort_t *port, int rank) {
  return PARTCCL_LOAD(uint32_t, &port->departed[(int64_t)rank * port->departedStride]);
}

/* For a put or wait that was given up. True if its peer has left in good order. Otherwise the
 * communicator fails, if it has not yet. */
PARTCCL_DEVICE bool partcclExcusePeer(const partcclPort_t *port, int peer) {
  const uint32_t departure = partcclDeparture(port, peer);
  if (PARTCCL_LOAD(uint32_t, port->failed) != 0 || departure == 0) return false;
  if (departure == PARTCCL_DESTROYED) return true;
  PARTCCL_STORE(uint32_t, port->culprit, (uint32_t)peer);
  PARTCCL_FENCE();
  PARTCCL_STORE(uint32_t, port->fault, PARTCCL_PEER_GONE);
  PARTCCL_FENCE();
  PARTCCL_STORE(uint32_t, port->failed, 1U);
  return false;
}

#endif
