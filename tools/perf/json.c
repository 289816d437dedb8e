#include "json.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fatal.h"

// The length of the well-formed UTF-8 sequence of several bytes at `text`, or 0.
static int multibyte_length(const unsigned char *text) {
  static const unsigned least_code[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  if (*text < 0xc0 || *text >= 0xf8) return 0;
  const int length = 2 + (*text >= 0xe0) + (*text >= 0xf0);
  unsigned code = *text & (0x7fU >> length);
  for (int i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = (code << 6) | (text[i] & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least_code[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

static void write_string(FILE *stream, const char *before, const char *text) {
  fprintf(stream, "%s\"", before);
  for (const unsigned char *next = (const unsigned char *)text; *next;) {
    const int length = multibyte_length(next);
    if (length) {
      fwrite(next, 1, (size_t)length, stream);
    } else if (*next >= 0x80) {
      fputs("\\ufffd", stream);
    } else if (*next < ' ' || *next == '"' || *next == '\\') {
      fprintf(stream, "\\u%04x", *next);
    } else {
      fputc(*next, stream);
    }
    next += length ? length : 1;
  }
  fputc('"', stream);
}

static void write_number(FILE *stream, const char *before, double number) {
  if (isfinite(number)) {
    fprintf(stream, "%s%.12g", before, number);
  } else {
    fprintf(stream, "%snull", before);
  }
}

static bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void write_invocation(FILE *stream, char *const *command) {
  fputs(",\n \"command\": [", stream);
  for (int i = 0; command[i]; i++) write_string(stream, i ? ", " : "", command[i]);
  fputs("],\n \"settings\": [", stream);
  const char *separator = "";
  for (char **entry = environ; *entry; entry++) {
    if (!starts_with(*entry, "NCCL_") && !starts_with(*entry, "PARTCCL_")) continue;
    write_string(stream, separator, *entry);
    separator = ", ";
  }
  fputs("]", stream);
}

static void write_ranks(FILE *stream, const struct job *job) {
  fputs(",\n \"ranks\": [", stream);
  for (int rank = 0; rank < job->rank_count; rank++) {
    const struct rank_place *place = &job->places[rank];
    fprintf(stream, "%s\n  {\"pid\": %d, \"device\": %d, \"compute_units\": %d", rank ? "," : "",
            place->pid, place->device, place->info.compute_units);
    write_string(stream, ", \"host\": ", place->host);
    write_string(stream, ", \"name\": ", place->info.name);
    write_string(stream, ", \"bus_id\": ", place->info.bus_id);
    fputs("}", stream);
  }
  fputs("]", stream);
}

static void require_written(const struct json_file *file, bool succeeded) {
  if (succeeded) return;
  fatal(EXIT_FAILED, "cannot write %s: %s", file->options->json_path, strerror(errno));
}

// What comes next is longer than this ending, and overwrites it.
static void end_for_now(const struct json_file *file) {
  static const char ending[] = "]}\n";
  if (!file->is_regular) return;
  fputs(ending, file->stream);
  require_written(
      file, fflush(file->stream) == 0 && fseek(file->stream, -(long)strlen(ending), SEEK_CUR) == 0);
}

struct json_file json_open(const struct job *job, const struct library *library,
                           const struct floor *floor) {
  struct json_file file = {.stream = fopen(job->options->json_path, "we"), .options = job->options};
  struct stat status = {0};
  require_written(&file, file.stream && fstat(fileno(file.stream), &status) == 0);
  file.is_regular = S_ISREG(status.st_mode);
  write_string(file.stream,
               "{\"operation\": ", operation_names[job->options->operations.values[0]]);
  write_string(file.stream, ", \"backend\": ", job->client->name);
  write_string(file.stream, ",\n \"library\": ", library->path);
  write_number(file.stream, ", \"version\": ", library->version ? (double)library->version : NAN);
  write_invocation(file.stream, job->options->command);
  write_ranks(file.stream, job);
  write_number(file.stream, ",\n \"floor\": {\"copy_rate\": ", 1e-9 * floor->copy_bytes_per_second);
  write_number(file.stream, ", \"empty_launch_us\": ", 1e6 * floor->empty_launch_seconds);
  fputs("},\n \"rows\": [", file.stream);
  end_for_now(&file);
  return file;
}

static void write_measurement(const struct json_file *file, const char *name,
                              const struct measurement *measurement) {
  FILE *stream = file->stream;
  if (!measurement->was_made) return;
  fprintf(stream, ",\n   \"%s\": {\"iterations\": %d", name, measurement->timing.iterations);
  write_number(stream, ", \"time_us\": ", 1e6 * measurement->timing.call_seconds);
  write_number(stream, ", \"host_time_us\": ", 1e6 * measurement->timing.host_seconds);
  write_number(stream, ", \"algbw\": ", measurement->algorithm_gb_per_second);
  write_number(stream, ", \"busbw\": ", measurement->bus_gb_per_second);
  write_number(stream,
               ", \"wrong\": ", measurement->was_checked ? (double)measurement->wrong : NAN);
  fputs("}", stream);
}

void json_add_row(struct json_file *file, const struct row *row) {
  const struct shape *shape = &row->shape;
  fprintf(file->stream,
          "%s\n  {\"operation\": \"%s\", \"size\": %zu, \"bytes\": %zu, \"count\": %zu, "
          "\"least_bytes\": %.0f,\n   \"type\": \"%s\", \"op\": \"%s\", \"root\": %d, "
          "\"buffers\": \"%s\", \"calls_per_group\": %d, \"graph\": %s",
          file->has_rows ? "," : "", operation_names[shape->operation], row->requested_bytes,
          shape_bytes(shape), shape->count, shape_least_bytes(shape), type_names[shape->type],
          row_reduction_name(row), shape->root, buffer_kind_names[row->buffer_kind],
          row->calls_per_group, row->in_graph ? "true" : "false");
  write_measurement(file, "out_of_place", &row->measurements[OUT_OF_PLACE]);
  write_measurement(file, "in_place", &row->measurements[IN_PLACE]);
  fputs("}", file->stream);
  file->has_rows = true;
  end_for_now(file);
}

void json_close(struct json_file *file, const struct summary *summary) {
  FILE *stream = file->stream;
  fprintf(stream, "],\n \"summary\": {\"wrong\": %zu", summary->wrong);
  write_number(stream, ", \"mean_busbw\": ", summary->mean_bus_gb_per_second);
  write_number(stream, ", \"copy_rate\": ", 1e-9 * summary->floor.copy_bytes_per_second);
  write_number(stream, ",\n  \"init_ms\": ", 1e3 * summary->init_seconds);
  write_number(stream, ", \"first_call_ms\": ", 1e3 * summary->first_call_seconds);
  write_number(stream, ",\n  \"rank_bytes_at_init\": ", summary->rank_bytes_at_init);
  write_number(stream, ", \"rank_bytes_in_use\": ", summary->rank_bytes_in_use);
  fputs("}}\n", stream);
  require_written(file, fclose(stream) == 0);
}
