#include "comm/admission.h"

#include <inttypes.h>

#include "core/error.h"

static bool share_process(const struct rank_record *a, const struct rank_record *b) {
  return a->partition.process == b->partition.process;
}

static bool share_device(const struct rank_record *a, const struct rank_record *b) {
  return partitions_share_device(&a->partition, &b->partition);
}

static bool share_scheduler(const struct rank_record *a, const struct rank_record *b) {
  return a->scheduler != 0 && a->scheduler == b->scheduler;
}

// Before all else, as the rest of a record may mean something else to another build.
static ncclResult_t check_builds(const struct rank_record *records, int count) {
  for (int rank = 1; rank < count; rank++) {
    if (records[rank].build == records[0].build) continue;
    return FAIL(ncclInvalidUsage,
                "rank 0 and rank %d run different builds of PartCCL (%016" PRIx64 " and %016" PRIx64
                "). All ranks need libraries built from the same source",
                rank, records[0].build, records[rank].build);
  }
  return ncclSuccess;
}

static ncclResult_t check_against_first(const struct rank_record *records, int rank) {
  const struct rank_record *first = &records[0];
  const struct rank_record *other = &records[rank];
  if (other->backend != first->backend) {
    return FAIL(ncclInvalidUsage, "rank 0 is on the %s back end and rank %d on the %s back end",
                backend_name(first->backend), rank, backend_name(other->backend));
  }
  if (other->partition.host != first->partition.host) {
    return FAIL(ncclInvalidUsage,
                "rank 0 and rank %d are on different hosts, or differ in NCCL_HOSTID. All ranks "
                "must be on one host",
                rank);
  }
  if (other->algorithm != first->algorithm || other->protocols != first->protocols) {
    return FAIL(
        ncclInvalidUsage, "rank 0 and rank %d differ in %s", rank,
        other->algorithm != first->algorithm ? "PARTCCL_ALGO or their CTA policy" : "NCCL_PROTO");
  }
  return ncclSuccess;
}

static ncclResult_t check_neighbours(const struct rank_record *records, int first, int second) {
  const struct rank_record *a = &records[first];
  const struct rank_record *b = &records[second];
  if (partitions_are_equal(&a->partition, &b->partition) &&
      !(a->admits_sharing && b->admits_sharing)) {
    char name[ERROR_TEXT_BYTES / 4] = "";
    struct text text = TEXT_IN(name);
    partition_describe(&a->partition, &text);
    return FAIL(ncclInvalidUsage,
                "Duplicate GPU detected: rank %d and rank %d are both on %s. Give each rank a "
                "partition of its own, or set NCCL_MULTI_RANK_GPU_ENABLE=1 for both to share it",
                first, second, name);
  }
  if (share_process(a, b) && a->context != b->context) {
    return FAIL(ncclInvalidUsage,
                "rank %d and rank %d are in two contexts of one process on one GPU, which cannot "
                "run at the same time. Use one context, or green contexts",
                first, second);
  }
  return ncclSuccess;
}

ncclResult_t admission_decide(const struct rank_record *records, int count, struct shape *shape) {
  TRY(check_builds(records, count));
  const struct rank_record *first = &records[0];
  *shape = (struct shape){.rank_count = count,
                          .on_cpu = first->backend == BACKEND_CPU,
                          .one_memory = true,
                          .one_package = true,
                          .one_address_space = true,
                          .algorithm = first->algorithm,
                          .protocols = first->protocols,
                          .cache_bytes = first->cache_bytes};
  for (int rank = 1; rank < count; rank++) {
    const struct rank_record *record = &records[rank];
    TRY(check_against_first(records, rank));
    shape->one_package &= partitions_share_package(&first->partition, &record->partition);
    shape->one_memory &= share_device(first, record);
    shape->one_address_space &= shape->one_memory && share_process(first, record);
    for (int other = 0; other < rank && !shape->on_cpu; other++) {
      if (!share_device(&records[other], record)) continue;
      TRY(check_neighbours(records, other, rank));
      shape->takes_turns |=
          !share_process(&records[other], record) && !share_scheduler(&records[other], record);
    }
  }
  return ncclSuccess;
}

static int lowest_alike(const struct rank_record *records, int rank,
                        bool (*alike)(const struct rank_record *, const struct rank_record *)) {
  int lowest = 0;
  while (!alike(&records[lowest], &records[rank])) lowest++;
  return lowest;
}

void admission_describe_site(const struct rank_record *records, int count, int own_rank,
                             const struct scratch *scratch, struct site *site) {
  site->rank_count = count;
  site->process_count = 0;
  site->stage_bytes = scratch->stage_layout.spacing;
  site->first_epoch = records[0].first_epoch;
  for (int rank = 0; rank < count; rank++) {
    const int leader = lowest_alike(records, rank, share_process);
    if (leader == rank) site->couriers[site->process_count++] = records[rank].courier;
    site->ranks[rank] = (struct site_rank){
        .process = leader == rank ? site->process_count - 1 : site->ranks[leader].process,
        .first_on_device = lowest_alike(records, rank, share_device),
        .heap_bytes = rank == 0 ? scratch->first_heap_bytes : scratch->layout.spacing};
  }
  site->process = site->ranks[own_rank].process;
}

int admission_foreign_sharers(const struct rank_record *records, int count, int rank) {
  const struct rank_record *own = &records[rank];
  int sharers = 0;
  for (const struct rank_record *other = records; other < records + count; other++) {
    sharers +=
        share_device(own, other) && !share_process(own, other) && share_scheduler(own, other);
  }
  return sharers;
}
