// Whether a set of ranks may form a communicator, and what shape it has. A pure function of what
// the ranks tell each other, so all reach one verdict.
#ifndef PARTCCL_COMM_ADMISSION_H
#define PARTCCL_COMM_ADMISSION_H

#include "coll/plan.h"
#include "comm/bootstrap/bootstrap.h"
#include "topology/partition.h"
#include "transport/site.h"

struct rank_record {
  uint64_t build;  // first in every build
  struct partition partition;
  struct courier_address courier;
  struct job_secret family_secret;  // rank 0's counts
  uint64_t context;
  uint64_t scheduler;
  uint64_t cache_bytes;
  uint64_t first_epoch;
  int32_t backend;
  int32_t algorithm;
  int32_t protocols;
  int32_t admits_sharing;
  int32_t gin_type;
  int32_t gin_on_partitions;
};

ncclResult_t admission_decide(const struct rank_record *records, int count, struct shape *shape);

// Fills in all of a site but its devices, as the process of `own_rank` sees it.
void admission_describe_site(const struct rank_record *records, int count, int own_rank,
                             const struct scratch *scratch, struct site *site);
// The ranks of other processes whose kernels run beside those of `rank`, on its device.
int admission_foreign_sharers(const struct rank_record *records, int count, int rank);

#endif
