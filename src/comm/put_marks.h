// An event behind the latest put or signal in each stream, by which a rank learns that they have
// ended. Those in graphs and in the program's kernels have none.
#ifndef PARTCCL_COMM_PUT_MARKS_H
#define PARTCCL_COMM_PUT_MARKS_H

#include "device/device.h"

struct put_mark;

ncclResult_t put_marks_record(struct put_mark **marks, const struct queue *queue);
bool put_marks_have_passed(const struct put_mark *marks);
void put_marks_free(struct put_mark *marks);

#endif
