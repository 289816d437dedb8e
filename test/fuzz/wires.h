// Takes the place of the network, the conf files and the clock. Every socket that the library opens
// is one end of a socket pair, and no name is looked up.
#ifndef PARTCCL_TEST_FUZZ_WIRES_H
#define PARTCCL_TEST_FUZZ_WIRES_H

#include <stdint.h>

#include "comm/bootstrap/wire.h"
#include "core/text.h"

struct wires {
  int far_end;              // of the socket that the library has opened last
  int caller;               // what its next accept gives
  void (*when_idle)(void);  // is called in place of a wait
  int64_t skipped_seconds;
  struct span conf_file;  // the contents of every file
};

// Its random bytes are all zeros.
extern struct wires wires;

// Connects to the library's listener.
int wires_call(void);
void wires_send(int socket, const void *data, size_t bytes);

#endif
