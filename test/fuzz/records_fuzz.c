// What a rank makes of the other ranks' records, at an init and at a split, shrink or grow.
#include <stdlib.h>

#include "comm/assembly.h"
#include "comm/gin.h"
#include "fuzz.h"

enum { MOST_RANKS = 5 };

// The bytes of a record are changed one by one, so that most inputs get past the first comparison.
static void take_changes(struct span *input, void *records, size_t bytes) {
  while (input->length > 0) {
    uint16_t place = 0;
    take(input, &place, sizeof place);
    ((uint8_t *)records)[place % bytes] = (uint8_t)take_byte(input);
  }
}

static void check_site(const struct rank_record *records, int count, const struct shape *shape) {
  static struct site site;
  struct scratch scratch;
  plan_scratch(shape, &scratch);
  for (int rank = 0; rank < count; rank++) {
    admission_describe_site(records, count, rank, &scratch, &site);
    CHECK(site.process < site.process_count && site.process_count <= count);
    CHECK(site.ranks[rank].first_on_device <= rank);
    CHECK(admission_foreign_sharers(records, count, rank) < count);
  }
}

void fuzz_records(struct span input) {
  const int count = 1 + (int)(take_byte(&input) % MOST_RANKS);
  const unsigned choice = take_byte(&input);
  struct rank_record *records = calloc(count, sizeof *records);
  for (int rank = 0; rank < count; rank++) {
    records[rank] = (struct rank_record){.partition.process = (choice >> rank) % 2,
                                         .backend = (int32_t)(choice / 64),
                                         .protocols = PROTO_ALL,
                                         .admits_sharing = (int32_t)(choice & 32),
                                         .gin_type = GIN_AUTOMATIC};
  }
  take_changes(&input, records, count * sizeof *records);
  struct shape shape;
  struct gin_verdict gin;
  if (admission_decide(records, count, &shape) == ncclSuccess &&
      gin_decide(records, count, &gin) == ncclSuccess) {
    check_site(records, count, &shape);
  }
  free(records);
}

void fuzz_motions(struct span input) {
  static struct ncclComm parent;
  parent.rank_count = 1 + (int)(take_byte(&input) % MOST_RANKS);
  parent.rank = (int)(take_byte(&input) % parent.rank_count);
  struct assembly assembly = {
      .parent = &parent,
      .motion = {(int32_t)(take_byte(&input) % 3), .grown_rank_count = MOST_RANKS + 1}};
  struct motion *motions = calloc(parent.rank_count, sizeof *motions);
  for (int rank = 0; rank < parent.rank_count; rank++) motions[rank] = assembly.motion;
  take_changes(&input, motions, parent.rank_count * sizeof *motions);
  struct berth berth;
  CHECK(assembly_convene(&assembly) == ncclSuccess);
  if (assembly_decide(&assembly, motions, &berth) == ncclSuccess) {
    CHECK(berth.rank >= 0 && berth.rank < berth.rank_count &&
          assembly.roll.names[berth.rank] == parent.rank);
  }
  free(motions);
}
