#include "comm/family.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/hash.h"

uint64_t topic_extend(uint64_t topic, const char *aspect, uint64_t number) {
  char text[64];
  snprintf(text, sizeof text, "%" PRIx64 " %s %" PRIx64, topic, aspect, number);
  return hash_text(text);
}

ncclResult_t family_next_topic(struct family *family, uint64_t circle, uint64_t *topic) {
  struct circle *known = family->circles;
  while (known && known->name != circle) known = known->next;
  if (!known) {
    known = malloc(sizeof *known);
    // A rank that lost count of the meetings could not even call this one off.
    if (!known && family->spare_circle.meetings == 0) known = &family->spare_circle;
    if (!known) return FAIL_NO_MEMORY();
    *known = (struct circle){family->circles, circle, 0};
    family->circles = known;
  }
  *topic = topic_extend(circle, "meeting", known->meetings++);
  return ncclSuccess;
}

static void withdraw_invitation(struct family *family) {
  if (family->has_invitation) bootstrap_discard(&family->invitation);
  family->has_invitation = false;
}

ncclResult_t family_invite(struct family *family, const struct config *config, int rank,
                           ncclUniqueId *id) {
  withdraw_invitation(family);
  TRY(bootstrap_create_id(config, &family->invitation));
  bootstrap_sign_id(&family->invitation, rank);
  family->has_invitation = true;
  *id = family->invitation;
  return ncclSuccess;
}

bool family_take_invitation(struct family *family, const ncclUniqueId *given, ncclUniqueId *id) {
  if (!given && !family->has_invitation) return false;
  *id = given ? *given : family->invitation;
  if (memcmp(id, &family->invitation, sizeof *id) != 0) withdraw_invitation(family);
  family->has_invitation = false;
  return true;
}

void family_free(struct family *family) {
  withdraw_invitation(family);
  while (family->circles) {
    struct circle *circle = family->circles;
    family->circles = circle->next;
    if (circle != &family->spare_circle) free(circle);
  }
}
