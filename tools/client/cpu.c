// The CPU as one device whose only stream, NULL, does everything at once.
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "backend.h"

struct client_event {
  struct timespec time;
};

static bool device_count(int *count) {
  *count = 1;
  return true;
}

static bool device_select(int device) {
  return device == 0 || client_fail("the CPU back end has no device %d", device);
}

static bool device_describe(int device, struct client_device_info *info) {
  *info = (struct client_device_info){.name = "CPU",
                                      .compute_units = (int)sysconf(_SC_NPROCESSORS_ONLN)};
  return device_select(device);
}

static bool free_memory(size_t *bytes) {
  *bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  return true;
}

static bool stream_create(client_stream *stream) {
  *stream = NULL;
  return true;
}

static bool is_null(client_stream stream) {
  return !stream || client_fail("the CPU back end has only the NULL stream");
}

static bool stream_query(client_stream stream, bool *idle) {
  *idle = true;
  return is_null(stream);
}

static bool allocate(enum client_memory kind, size_t bytes, client_stream stream,
                     struct client_buffer *buffer) {
  if (!is_null(stream)) return false;
  *buffer = (struct client_buffer){.bytes = client_allocation_size(bytes, 1), .kind = kind};
  buffer->data = malloc(buffer->bytes);
  return buffer->data || client_fail("out of memory for %zu bytes", bytes);
}

static bool release(const struct client_buffer *buffer, client_stream stream) {
  free(buffer->data);
  return is_null(stream);
}

static bool copy(void *to, const void *from, size_t bytes, client_stream stream) {
  if (bytes > 0) memcpy(to, from, bytes);
  return is_null(stream);
}

static bool fill(void *to, unsigned char value, size_t bytes, client_stream stream) {
  if (bytes > 0) memset(to, value, bytes);
  return is_null(stream);
}

static bool event_create(struct client_event **event) {
  *event = calloc(1, sizeof **event);
  return *event || client_fail("out of memory for an event");
}

static bool event_destroy(struct client_event *event) {
  free(event);
  return true;
}

static bool event_record(struct client_event *event, client_stream stream) {
  clock_gettime(CLOCK_MONOTONIC, &event->time);
  return is_null(stream);
}

static bool stream_wait_event(client_stream stream, struct client_event *event) {
  (void)event;
  return is_null(stream);
}

static bool event_elapsed(struct client_event *start, struct client_event *end, double *seconds) {
  *seconds = (double)(end->time.tv_sec - start->time.tv_sec) +
             ((double)(end->time.tv_nsec - start->time.tv_nsec) * 1e-9);
  return true;
}

const struct client client_cpu = {
    .kind = CLIENT_CPU,
    .name = "cpu",
    .device_count = device_count,
    .device_describe = device_describe,
    .device_select = device_select,
    .free_memory = free_memory,
    .stream_create = stream_create,
    .stream_destroy = is_null,
    .stream_synchronize = is_null,
    .stream_query = stream_query,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .fill = fill,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .stream_wait_event = stream_wait_event,
    .event_elapsed = event_elapsed,
};
