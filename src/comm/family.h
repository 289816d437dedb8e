// What a rank keeps for making communicators out of its own.
#ifndef PARTCCL_COMM_FAMILY_H
#define PARTCCL_COMM_FAMILY_H

#include "comm/bootstrap/bootstrap.h"

// A set of the ranks, which meet without the others.
struct circle {
  struct circle *next;
  uint64_t name;
  uint64_t meetings;
};

struct family {
  struct job_secret secret;  // equal on all ranks
  struct circle *circles;
  struct circle spare_circle;
  bool has_invitation;
  ncclUniqueId invitation;  // from ncclCommGetUniqueId
};

// Gives a topic for a circle's next meeting, which is the same on all of them and unlike any other
// meeting's.
ncclResult_t family_next_topic(struct family *family, uint64_t circle, uint64_t *topic);
// A narrower topic. `aspect` is one word for what `number` counts.
uint64_t topic_extend(uint64_t topic, const char *aspect, uint64_t number);

// Replaces any earlier one.
ncclResult_t family_invite(struct family *family, const struct config *config, int rank,
                           ncclUniqueId *id);
// Uses up the rank's invitation. Gives `given`, or else that; false if there is neither.
bool family_take_invitation(struct family *family, const ncclUniqueId *given, ncclUniqueId *id);

void family_free(struct family *family);

#endif
