#include "status.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "boards.h"
#include "coll/watch/wording.h"
#include "core/clock.h"
#include "options.h"
#include "texts.h"

static struct identity identity_of(const struct found_board *found, int rank) {
  __attribute__((aligned(8))) struct identity identity;
  bulletin_copy(&identity, &found->bulletin->ranks[rank].identity, sizeof identity);
  identity.bus_id[BUS_ID_BYTES - 1] = '\0';
  return identity;
}

// No rank may be left running to mark a death. False if none is left at all.
static bool find_deaths(const struct found_board *found, struct scene *scene) {
  bool is_live = false;
  for (int rank = 0; rank < scene->rank_count; rank++) {
    struct scene_rank *own = &scene->ranks[rank];
    if (!presence_is_member(own->presence)) continue;
    if (board_signer_is_gone(found->descriptor, identity_of(found, rank).process)) {
      own->presence = RANK_DIED;
      own->standing.way = NOT_WAITING;
    } else {
      is_live = true;
    }
  }
  return is_live;
}

static const char *condition_of(const struct scene_rank *rank) {
  if (rank->presence == RANK_DESTROYED) return "destroyed";
  if (rank->presence == RANK_ABORTED) return "aborted";
  if (rank->presence == RANK_REVOKED) return "revoked";
  if (rank->presence != RANK_PRESENT) return "dead";
  if (rank->is_stopped) return "stopped";
  return standing_is_held_up(&rank->standing) ? "waiting" : "running";
}

// Null unless it waits.
static json_t *describe_wait(const struct scene *scene, int rank) {
  const struct scene_rank *own = &scene->ranks[rank];
  if (own->is_stopped || !standing_is_held_up(&own->standing)) return json_null();
  char chars[ERROR_TEXT_BYTES] = "";
  word_wait(scene, rank, &(struct text)TEXT_IN(chars));
  json_t *peers = json_array();
  const struct rank_set awaited = scene_awaited(scene, rank);
  FOR_EACH_RANK_IN(peer, &awaited) json_array_append_new(peers, json_integer(peer));
  return json_pack("{so so sf}", "where", json_of_text(chars), "for", peers, "seconds",
                   (double)own->standing.waited / 1e6);
}

static json_t *describe_rank(const struct found_board *found, const struct scene *scene, int rank) {
  const struct identity identity = identity_of(found, rank);
  char call[ERROR_TEXT_BYTES] = "";
  const bool has_called = word_latest_call(scene, rank, &(struct text)TEXT_IN(call));
  char summary[ERROR_TEXT_BYTES] = "";
  word_state(scene, rank, &(struct text)TEXT_IN(summary));
  return json_pack("{si si ss si so ss so so so}", "rank", rank, "pid", identity.pid, "backend",
                   backend_name(identity.backend), "device", identity.ordinal, "bus_id",
                   json_of_text(identity.bus_id), "state", condition_of(&scene->ranks[rank]),
                   "latest_call", has_called ? json_of_text(call) : json_null(), "wait",
                   describe_wait(scene, rank), "summary", json_of_text(summary));
}

static void add_communicator(const struct found_board *found, void *list) {
  struct scene *scene = scene_take(found->bulletin, found->board, clock_microseconds());
  if (!scene) errx(STATUS_FAILED, "out of memory");
  if (find_deaths(found, scene)) {
    json_t *ranks = json_array();
    for (int rank = 0; rank < scene->rank_count; rank++)
      json_array_append_new(ranks, describe_rank(found, scene, rank));
    json_array_append_new(
        list, json_pack("{so sb so}", "id", json_sprintf("%016" PRIx64, scene->hash), "failed",
                        board_read(&found->board->failed) != 0, "ranks", ranks));
  }
  free(scene);
}

void status_add(json_t *facts) {
  json_t *list = json_array();
  boards_visit(add_communicator, list);
  json_object_set_new(facts, "communicators", list);
}

static void print_rank(const json_t *rank, FILE *out) {
  char device[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(device);
  text_append(&text, "%s", text_at(rank, "backend"));
  if (*text_at(rank, "bus_id"))
    text_append(&text, ":%d %s", number_at(rank, "device"), text_at(rank, "bus_id"));
  fprintf(out, "  %4d  %7d  %-19s  %s", number_at(rank, "rank"), number_at(rank, "pid"), device,
          text_at(rank, "summary"));
  const json_t *seconds = json_object_get(json_object_get(rank, "wait"), "seconds");
  if (seconds) fprintf(out, " (%.1f s)", json_real_value(seconds));
  fprintf(out, "\n");
}

void status_print(const json_t *facts, FILE *out) {
  const json_t *list = json_object_get(facts, "communicators");
  if (json_array_size(list) == 0) fprintf(out, "You have no live communicator of several ranks.\n");
  for (size_t i = 0; i < json_array_size(list); i++) {
    const json_t *communicator = json_array_get(list, i);
    const json_t *ranks = json_object_get(communicator, "ranks");
    fprintf(out, "%sCommunicator %s: %zu ranks%s\n  rank      pid  %-19s  state\n",
            i > 0 ? "\n" : "", text_at(communicator, "id"), json_array_size(ranks),
            json_is_true(json_object_get(communicator, "failed")) ? ", failed" : "", "device");
    for (size_t rank = 0; rank < json_array_size(ranks); rank++)
      print_rank(json_array_get(ranks, rank), out);
  }
}
