#include "self_test/log.h"

#include <stdlib.h>
#include <string.h>

#include "texts.h"

enum { MOST_PATHS = 8, FIRST_LINES = 300, LAST_LINES = 100, MOST_WARNINGS = 100 };

struct findings {
  struct span paths[MOST_PATHS];
  int path_count;
  bool has_sdma;
  long queues;  // of all ranks and communicators
  long queues_of_helpers;
  struct span fallback;
};

// Removes all up to the end of `marker`, if it is there.
static bool skip_past(struct span *line, const char *marker) {
  const char *found = memmem(line->chars, line->length, marker, strlen(marker));
  if (!found) return false;
  *line = (struct span){found, line->length - (found - line->chars)};
  return span_skip(line, marker);
}

// "direct if the other ranks' buffers are reachable too" holds if every rank says so.
static void note_path(struct findings *findings, struct span rest) {
  struct span clause = span_split(&rest, ',');
  const struct span path = span_split(&clause, ' ');
  for (int i = 0; i < findings->path_count; i++) {
    if (findings->paths[i].length == path.length && span_starts_with(path, findings->paths[i]))
      return;
  }
  if (findings->path_count < MOST_PATHS) findings->paths[findings->path_count++] = path;
}

// "rank R has N SDMA|proxy queues, M of them served by a helper thread"
static void note_queues(struct findings *findings, struct span line) {
  if (!skip_past(&line, " has ")) return;
  findings->queues += strtol(span_split(&line, ' ').chars, NULL, 10);
  findings->has_sdma |= span_skip(&line, "SDMA");
  if (skip_past(&line, "queues, ")) findings->queues_of_helpers += strtol(line.chars, NULL, 10);
}

static void note_line(struct findings *findings, struct span line) {
  struct span rest = line;
  if (skip_past(&rest, " blocks: ")) {
    note_path(findings, rest);
  } else if (skip_past(&rest, " of them served by a helper thread")) {
    note_queues(findings, line);
  } else if (skip_past(&rest, "fall back to mapped memory, ")) {
    findings->fallback = rest;
  }
}

static void describe_queues(const struct findings *findings, struct text *route) {
  if (findings->fallback.length > 0) {
    text_append(route, "mapped memory, %.*s", SPAN_ARGUMENTS(findings->fallback));
  } else if (findings->queues == 0) {
    text_append(route, "no queues");
  } else if (findings->has_sdma) {
    text_append(route, "SDMA queues, %ld%% rung by a helper thread",
                100 * findings->queues_of_helpers / findings->queues);
  } else {
    text_append(route, "proxy thread");
  }
}

static bool has_queues(const struct findings *findings, enum queue_need need, bool on_amd) {
  if (need == ANY_QUEUES || (need == SDMA_QUEUES_ON_AMD && !on_amd)) return true;
  if (findings->queues == 0 || findings->fallback.length > 0) return false;
  return need == QUEUES_OF_HELPER ? findings->queues_of_helpers == findings->queues
                                  : findings->has_sdma;
}

bool log_shows_case(struct span log, const struct test_case *test, bool on_amd,
                    struct text *route) {
  struct findings findings = {0};
  while (log.length > 0) note_line(&findings, span_split(&log, '\n'));
  for (int i = 0; i < findings.path_count; i++)
    text_append(route, "%s%.*s", i > 0 ? ", " : "", SPAN_ARGUMENTS(findings.paths[i]));
  if (findings.path_count == 0 || findings.fallback.length > 0 || test->queues != ANY_QUEUES) {
    if (findings.path_count > 0) text_append(route, "; ");
    describe_queues(&findings, route);
  }
  const bool has_path =
      !test->path || (findings.path_count == 1 && span_equals(findings.paths[0], test->path));
  return has_path && has_queues(&findings, test->queues, on_amd);
}

json_t *log_excerpt(struct span log) {
  size_t count = 0;
  for (struct span rest = log; rest.length > 0; span_split(&rest, '\n')) count++;
  json_t *lines = json_array();
  size_t left_out = 0;
  int warnings = 0;
  for (size_t i = 0; i < count; i++) {
    const struct span line = span_split(&log, '\n');
    struct span rest = line;
    const bool is_early_warning = skip_past(&rest, " WARN ") && ++warnings <= MOST_WARNINGS;
    if (i >= FIRST_LINES && i + LAST_LINES < count && !is_early_warning) {
      left_out++;
      continue;
    }
    if (left_out > 0) json_array_append_new(lines, json_sprintf("[%zu lines left out]", left_out));
    left_out = 0;
    json_array_append_new(lines, json_of_span(line));
  }
  return lines;
}
