// The mapped-memory transport: every rank loads from and stores to every other's memory.
// The ranks of one process share one.
#ifndef PARTCCL_TRANSPORT_MAPPED_H
#define PARTCCL_TRANSPORT_MAPPED_H

#include "core/lookout.h"
#include "transport/board.h"
#include "transport/exports.h"
#include "transport/gather.h"
#include "transport/heaps.h"
#include "transport/imports.h"
#include "transport/stage.h"
#include "transport/windows.h"

struct mapped_transport {
  struct site site;
  struct shared_board board;
  struct heaps heaps;
  bool has_heaps;  // and the board on the device
  struct stage stage;
  struct exports exports;
  struct import *imports;
  struct windows windows;
  struct gather gather;
  int awaited_rank;  // during mapped_connect, for its lookout
  struct courier courier;
  struct service courier_thread;
  // Whether all calls of this process's ranks have ended.
  bool (*is_idle)(void *context);
  void *idle_context;
};

// With `site` and `is_idle` filled in: allocates this process's part, and offers it to the others.
ncclResult_t mapped_offer(struct mapped_transport *transport);
// Once every process has made its offer: maps the other parts. Only `lookout` limits the wait.
ncclResult_t mapped_connect(struct mapped_transport *transport, struct lookout lookout);
// A lone rank has no heap, and its board is not pinned, until its own thread calls this.
ncclResult_t mapped_require_heaps(struct mapped_transport *transport);
// Also after a failure of either.
void mapped_close(struct mapped_transport *transport);

// Frees what allocation_create gave, once the device's work has ended.
ncclResult_t mapped_free(void *base);

#endif
