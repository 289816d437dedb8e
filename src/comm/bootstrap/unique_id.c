#include "comm/bootstrap/unique_id.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "comm/bootstrap/root.h"
#include "comm/bootstrap/wire.h"
#include "core/error.h"

_Static_assert(sizeof(struct unique_id) <= sizeof(ncclUniqueId), "the contents must fit the id");

// Every process that makes this id must get the same secret, however it spells the host.
static ncclResult_t point_to_rank_0(const struct config *config, struct unique_id *contents) {
  TRY(address_from_comm_id(config, &contents->root_address));
  contents->secret.words[0] = address_port(&contents->root_address);
  contents->keeper = 0;
  contents->rank_0_starts_root = true;
  return ncclSuccess;
}

static ncclResult_t start_root_here(const struct config *config, struct unique_id *contents) {
  if (getentropy(&contents->secret, sizeof contents->secret) != 0) {
    return FAIL_SYSTEM(errno, "cannot get random bytes for the unique id");
  }
  TRY(address_of_this_host(config, &contents->root_address));
  return root_start(&contents->root_address, &contents->secret, UNKNOWN_KEEPER,
                    config->init_timeout_seconds);
}

static void seal(const struct unique_id *contents, ncclUniqueId *id) {
  memset(id, 0, sizeof *id);
  // Not the padding at the end, as ids are compared byte for byte.
  memcpy(id, contents, offsetof(struct unique_id, keeper) + sizeof contents->keeper);
}

ncclResult_t bootstrap_create_id(const struct config *config, ncclUniqueId *id) {
  struct unique_id contents = {.magic = WIRE_MAGIC, .keeper = UNKNOWN_KEEPER};
  TRY(config->comm_id[0] != '\0' ? point_to_rank_0(config, &contents)
                                 : start_root_here(config, &contents));
  seal(&contents, id);
  return ncclSuccess;
}

void bootstrap_sign_id(ncclUniqueId *id, int rank) {
  struct unique_id contents;
  memcpy(&contents, id, sizeof contents);
  if (!contents.rank_0_starts_root) contents.keeper = (uint32_t)rank;
  seal(&contents, id);
}

// The secret differs with the topic too, as a process tells its roots apart by theirs.
void bootstrap_derive_id(const struct job_secret *secret, uint64_t topic, ncclUniqueId *id) {
  struct unique_id contents = {.magic = WIRE_MAGIC,
                               .secret = secret_derive(secret, FOR_TOPIC, topic),
                               .keeper = UNKNOWN_KEEPER};
  address_from_number(secret_derive(&contents.secret, FOR_SOCKET_NAME, 0).words[0],
                      &contents.root_address);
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

void bootstrap_discard(const ncclUniqueId *id) {
  struct unique_id contents;
  if (try_to_open(id, &contents)) root_discard(&contents.secret);
}
