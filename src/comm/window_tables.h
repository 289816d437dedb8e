// Device memory for the tables through which a rank's kernels find the parts of windows. It is
// kept until the rank ends, as freeing it could wait for kernels.
#ifndef PARTCCL_COMM_WINDOW_TABLES_H
#define PARTCCL_COMM_WINDOW_TABLES_H

#include "device/device.h"
#include "partccl.h"

struct table_block;

ncclResult_t window_table_upload(struct table_block **blocks, const struct device *device,
                                 const partcclWindowPart_t *parts, int count,
                                 partcclWindowPart_t **table);
void window_table_return(struct table_block *blocks, const partcclWindowPart_t *table);
size_t window_tables_bytes(const struct table_block *blocks);
void window_tables_free(struct table_block *blocks);

#endif
