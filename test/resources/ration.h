// Makes the library's own requests for resources fail, and counts what it holds. It acts on one
// process, and never sees the requests of the test, the C library or a GPU's runtime.
#ifndef PARTCCL_TEST_RESOURCES_RATION_H
#define PARTCCL_TEST_RESOURCES_RATION_H

#include <stdbool.h>

struct ration {
  long first_refused;  // the number of a request, from 1
  bool lasts;          // all later ones are refused too
  bool only_on_device;
};

struct refusals {
  const char *first;  // the function; NULL if there was none
  bool of_a_socket;   // any of them
};

struct account {
  long blocks;
  long mapped_bytes;
  long device_objects;
};

void ration_begin(struct ration ration);
void ration_end(void);
// While set, requests for sockets are granted and not counted.
void ration_spare_sockets(bool spares);
// Since the ration began.
long ration_requests(void);
struct refusals ration_refusals(void);
struct account ration_account(void);

// Puts the library's clock forward.
void ration_skip_second(void);
// Shared memory then comes from the file system of this directory.
void ration_back_memory_by(const char *directory);

// For device_ration.c.
bool ration_refuses(const char *function, bool on_device);
long ration_device_objects(void);

#endif
