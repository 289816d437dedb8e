#include "holdings.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

// After a failure a root stays for the ranks that have not heard of it. That time is skipped.
enum { PATIENCE = 10 * SECOND };

long count_entries(const char *directory, bool (*counts)(const char *path)) {
  DIR *entries = opendir(directory);
  CHECK(entries);
  long count = 0;
  for (const struct dirent *entry = NULL; (entry = readdir(entries));) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, entry->d_name);
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
      count += !counts || counts(path);
  }
  closedir(entries);
  return count;
}

bool find_in_file(const char *path, const char *label, char rest[TEXT_BYTES]) {
  FILE *file = fopen(path, "re");
  if (!file) return false;
  char line[TEXT_BYTES];
  const char *found = NULL;
  while (!found && fgets(line, sizeof line, file)) found = strstr(line, label);
  if (found && rest) snprintf(rest, TEXT_BYTES, "%s", found + strlen(label));
  fclose(file);
  return found != NULL;
}

bool is_helper_thread(const char *path) {
  char name[PATH_MAX];
  snprintf(name, sizeof name, "%s/comm", path);
  return find_in_file(name, "partccl-", NULL);
}

struct holdings holdings_at_rest(void) {
  const int64_t deadline = now() + PATIENCE;
  while (count_entries("/proc/self/task", is_helper_thread) > 0) {
    CHECK(now() < deadline);
    ration_skip_second();
    pause_for(MILLISECOND);
  }
  return (struct holdings){ration_account(), count_entries("/proc/self/fd", NULL)};
}

void holdings_compare(struct holdings *norm, const char *after_what) {
  const struct holdings held = holdings_at_rest();
  const long blocks = held.account.blocks - norm->account.blocks;
  const long objects = held.account.device_objects - norm->account.device_objects;
  const long bytes = held.account.mapped_bytes - norm->account.mapped_bytes;
  const long descriptors = held.descriptors - norm->descriptors;
  if (blocks > 0 || objects > 0 || bytes > 0 || descriptors > 0) {
    complain("%s: leaked %ld blocks, %ld device objects, %ld mapped bytes and %ld descriptors",
             after_what, blocks, objects, bytes, descriptors);
  }
  *norm = held;
}
