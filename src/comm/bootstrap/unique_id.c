#include "comm/bootstrap/unique_id.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "comm/bootstrap/root.h"
#include "comm/bootstrap/wire.h"
#include "core/error.h"
#include "core/hash.h"

_Static_assert(sizeof(struct unique_id) <= sizeof(ncclUniqueId), "the contents must fit the id");

// Every process that makes this id must get the same secret, however it spells the host.
static ncclResult_t point_to_rank_0(const struct config *config, struct unique_id *contents) {
  TRY(address_from_comm_id(config, &contents->root_address));
  const uint16_t port = address_port(&contents->root_address);
  memcpy(contents->secret.bytes, &port, sizeof port);
  contents->rank_0_starts_root = true;
  return ncclSuccess;
}

static ncclResult_t start_root_here(const struct config *config, struct unique_id *contents) {
  if (getentropy(&contents->secret, sizeof contents->secret) != 0) {
    return FAIL_SYSTEM(errno, "cannot get random bytes for the unique id");
  }
  TRY(address_of_this_host(config, &contents->root_address));
  return root_start(&contents->root_address, &contents->secret, config->init_timeout_seconds);
}

static void seal(const struct unique_id *contents, ncclUniqueId *id) {
  memset(id, 0, sizeof *id);
  memcpy(id, contents, sizeof *contents);
}

ncclResult_t bootstrap_create_id(const struct config *config, ncclUniqueId *id) {
  struct unique_id contents = {.magic = WIRE_MAGIC};
  TRY(config->comm_id[0] != '\0' ? point_to_rank_0(config, &contents)
                                 : start_root_here(config, &contents));
  seal(&contents, id);
  return ncclSuccess;
}

// The secret differs with the topic too, as a process tells its roots apart by theirs.
void bootstrap_derive_id(const struct job_secret *secret, uint64_t topic, ncclUniqueId *id) {
  uint64_t words[2];
  _Static_assert(sizeof words == sizeof *secret, "two words hold a secret");
  memcpy(words, secret, sizeof words);
  words[0] ^= topic;
  char text[(2 * sizeof words) + 1];
  snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, words[0], words[1]);
  struct unique_id contents = {.magic = WIRE_MAGIC};
  memcpy(&contents.secret, words, sizeof words);
  address_from_number(hash_text(text), &contents.root_address);
  seal(&contents, id);
}

static bool try_to_open(const ncclUniqueId *id, struct unique_id *contents) {
  memcpy(contents, id, sizeof *contents);
  return contents->magic == WIRE_MAGIC && address_bytes(&contents->root_address) != 0;
}

ncclResult_t unique_id_open(const ncclUniqueId *id, struct unique_id *contents) {
  if (try_to_open(id, contents)) return ncclSuccess;
  return FAIL(ncclInvalidArgument,
              "the unique id is not from this library's ncclGetUniqueId; give every rank all %d "
              "bytes of it, and have every rank load the same library",
              NCCL_UNIQUE_ID_BYTES);
}

ncclResult_t bootstrap_secret_of(const ncclUniqueId *id, struct job_secret *secret) {
  struct unique_id contents;
  TRY(unique_id_open(id, &contents));
  *secret = contents.secret;
  return ncclSuccess;
}

void bootstrap_discard(const ncclUniqueId *id) {
  struct unique_id contents;
  if (try_to_open(id, &contents)) root_discard(&contents.secret);
}
