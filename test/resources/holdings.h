// What the library holds in this process.
#ifndef PARTCCL_TEST_RESOURCES_HOLDINGS_H
#define PARTCCL_TEST_RESOURCES_HOLDINGS_H

#include "job.h"
#include "ration.h"

struct holdings {
  struct account account;
  long descriptors;
};

// These first give the library's threads time to end, as no communicator should be left.
struct holdings holdings_at_rest(void);
// Complains if they have grown, and then takes the new ones for the norm.
void holdings_compare(struct holdings *norm, const char *after_what);

// Counts the entries of a directory for which `counts` holds, or all if that is NULL.
long count_entries(const char *directory, bool (*counts)(const char *path));
// Whether a line of a file has `label`. `rest`, unless it is NULL, gets what follows that.
bool find_in_file(const char *path, const char *label, char rest[TEXT_BYTES]);
// For an entry of /proc/self/task.
bool is_helper_thread(const char *path);

#endif
