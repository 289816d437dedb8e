// A window as one process sees it: where each rank's part is, and what keeps that memory there.
// The ranks of a process share it, and it lasts until all have let go.
#ifndef PARTCCL_TRANSPORT_WINDOWS_H
#define PARTCCL_TRANSPORT_WINDOWS_H

#include "transport/exports.h"
#include "transport/imports.h"

struct window;

struct windows {
  pthread_mutex_t mutex;
  struct window *list;
  struct exports *exports;
  struct import **imports;
};

// What a rank tells the others of its part.
struct window_offer {
  uint64_t bytes;
  struct export_terms terms;
};

// Gives the window of this number, which the first rank to ask creates.
ncclResult_t window_hold(struct windows *windows, uint64_t number, struct window **held);
// Once none of the rank's puts can be under way.
void window_let_go(struct window *window);

// Shares the rank's part as far as its kind of memory allows.
ncclResult_t window_open_part(struct window *window, int rank, void *buffer, size_t bytes,
                              struct window_offer *offer);
// Once all ranks have opened theirs. More calls for the same rank do nothing.
void window_attach_part(struct window *window, int rank, const struct window_offer *offer);
// No put into it starts afterwards. Its calls' peers keep it mapped until `calls_done`.
ncclResult_t window_close_part(struct window *window, int rank, struct event *calls_done);

// For a rank of this process.
void *window_part_buffer(const struct window *window, int rank);
size_t window_part_bytes(const struct window *window, int rank);
// Where `rank` reaches the start of a peer's part, or why it cannot.
ncclResult_t window_locate(const struct window *window, int rank, int peer, char **base);
// These enclose the start of a put, and the window_locate for it.
void window_begin_put(struct window *window, int peer);
void window_end_put(struct window *window, int peer);

#endif
