#include "comm/gin.h"

#include "core/error.h"

static bool is_part_of_a_gpu(const struct partition *partition) {
  return partition->green_context != 0 || partition_mode_cuts(partition->mode);
}

static ncclResult_t check_settings(const struct rank_record *records, int rank) {
  const int type = records[rank].gin_type;
  if (type != GIN_AUTOMATIC && type != GIN_NONE && type != GIN_PROXY && type != GIN_SDMA) {
    return FAIL(ncclInvalidUsage,
                "NCCL_GIN_TYPE=%d, on rank %d, is not supported. Unset it, or use 7 (SDMA queues), "
                "2 (a helper thread) or 0 (none)",
                type, rank);
  }
  if (type == records[0].gin_type &&
      records[rank].gin_on_partitions == records[0].gin_on_partitions)
    return ncclSuccess;
  return FAIL(ncclInvalidUsage, "rank 0 and rank %d differ in %s", rank,
              type != records[0].gin_type ? "NCCL_GIN_TYPE" : "NCCL_GIN_MLOPART");
}

static struct gin_verdict judge(const struct rank_record *settings, bool partitioned,
                                bool one_host) {
  if (settings->gin_type == GIN_NONE) return (struct gin_verdict){false, "NCCL_GIN_TYPE=0"};
  if (!partitioned) return (struct gin_verdict){true, "no rank is on a partition"};
  if (settings->gin_on_partitions == 0)
    return (struct gin_verdict){false, "ranks are on partitions, and NCCL_GIN_MLOPART=0"};
  if (settings->gin_on_partitions == 1)
    return (struct gin_verdict){true, "ranks are on partitions, and NCCL_GIN_MLOPART=1"};
  if (one_host)
    return (struct gin_verdict){
        true, "ranks are on partitions of one node. NCCL_GIN_MLOPART=0 would disable it"};
  return (struct gin_verdict){
      false, "ranks are on partitions of several nodes. NCCL_GIN_MLOPART=1 would enable it"};
}

ncclResult_t gin_decide(const struct rank_record *records, int count, struct gin_verdict *verdict) {
  bool partitioned = false;
  bool one_host = true;
  for (int rank = 0; rank < count; rank++) {
    TRY(check_settings(records, rank));
    partitioned |= is_part_of_a_gpu(&records[rank].partition);
    one_host &= records[rank].partition.host == records[0].partition.host;
  }
  *verdict = judge(&records[0], partitioned, one_host);
  return ncclSuccess;
}
