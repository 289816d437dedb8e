#include "copy_rate.h"

#include "fatal.h"
#include "timing.h"

// The sizes are far beyond the caches.
enum { GPU_BYTES = 1 << 30, CPU_BYTES = 1 << 27, COPIES = 7 };

double copy_rate_measure(const struct client *client, int device) {
  const size_t bytes = client->kind == CLIENT_CPU ? CPU_BYTES : GPU_BYTES;
  client_stream stream = NULL;
  struct client_buffer from = {0};
  struct client_buffer to = {0};
  struct client_event *marks[COPIES + 1];
  require(client->device_select(device) && client->stream_create(&stream) &&
          client->allocate(CLIENT_MEMORY_PLAIN, bytes, NULL, &from) &&
          client->allocate(CLIENT_MEMORY_PLAIN, bytes, NULL, &to) &&
          client->fill(from.data, 1, bytes, stream));
  for (int i = 0; i <= COPIES; i++) require(client->event_create(&marks[i]));

  for (int i = 0; i <= COPIES; i++) {
    require(client->copy(to.data, from.data, bytes, stream) &&
            client->event_record(marks[i], stream));
  }
  require(client->stream_synchronize(stream));
  double seconds[COPIES];
  for (int i = 0; i < COPIES; i++)
    require(client->event_elapsed(marks[i], marks[i + 1], &seconds[i]));

  for (int i = 0; i <= COPIES; i++) require(client->event_destroy(marks[i]));
  require(client->release(&from, NULL) && client->release(&to, NULL) &&
          client->stream_destroy(stream));
  return 2 * (double)bytes / median(seconds, COPIES);
}
