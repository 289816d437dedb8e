#include "comm/put_marks.h"

#include <stdlib.h>

#include "core/error.h"

struct put_mark {
  struct put_mark *next;
  const struct device *device;
  struct event *event;
  uint64_t stream;
};

static bool has_passed(const struct put_mark *mark) {
  return mark->device->backend->streams->query_event(mark->device, mark->event) != ncclInProgress;
}

static struct put_mark *find_reusable(struct put_mark *marks, uint64_t stream) {
  for (struct put_mark *mark = marks; mark; mark = mark->next) {
    if (mark->stream == stream) return mark;
  }
  while (marks && !has_passed(marks)) marks = marks->next;
  return marks;
}

static ncclResult_t add(struct put_mark **marks, const struct device *device) {
  struct put_mark *mark = malloc(sizeof *mark);
  if (!mark) return FAIL_NO_MEMORY();
  *mark = (struct put_mark){*marks, device, NULL, 0};
  const ncclResult_t result = device->backend->streams->create_event(device, &mark->event);
  if (result == ncclSuccess) {
    *marks = mark;
  } else {
    free(mark);
  }
  return result;
}

ncclResult_t put_marks_record(struct put_mark **marks, const struct queue *queue) {
  const struct stream_operations *streams = queue->device->backend->streams;
  if (!streams || queue->capture != 0) return ncclSuccess;
  struct put_mark *mark = find_reusable(*marks, queue->id);
  if (!mark) {
    TRY(add(marks, queue->device));
    mark = *marks;
  }
  mark->stream = queue->id;
  return streams->record(queue, mark->event);
}

bool put_marks_have_passed(const struct put_mark *marks) {
  while (marks && has_passed(marks)) marks = marks->next;
  return !marks;
}

void put_marks_free(struct put_mark *marks) {
  while (marks) {
    struct put_mark *next = marks->next;
    marks->device->backend->streams->destroy_event(marks->device, marks->event);
    free(marks);
    marks = next;
  }
}
