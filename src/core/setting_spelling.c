// Guesses which setting a misspelt name stands for.
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "core/setting.h"

enum { NAME_BYTES = 64, MAX_SLIPS = 2, SHORTEST_FRAGMENT = 4 };

// Levenshtein's distance, one row at a time.
static int edit_distance(const char *left, const char *right) {
  const int columns = (int)strnlen(right, NAME_BYTES - 1);
  int row[NAME_BYTES] = {0};
  for (int j = 0; j <= columns; j++) row[j] = j;
  for (int i = 0; left[i] != '\0'; i++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= columns; j++) {
      const int replaced = diagonal + (left[i] != right[j - 1]);
      const int added_or_dropped = MIN(row[j], row[j - 1]) + 1;
      diagonal = row[j];
      row[j] = MIN(replaced, added_or_dropped);
    }
  }
  return row[columns];
}

// PARTCCL_DEBUG is as likely a slip as NCCL_BACKEND.
static const char *without_prefix(const char *name) {
  const char *underscore = strchr(name, '_');
  return underscore ? underscore + 1 : name;
}

// A name that was lengthened (ALGORITHM) or shortened (TIMEOUT) counts as a slip too.
static int slips_between(const char *typed, const char *known) {
  const bool lengthened = span_starts_with(span_of(typed), span_of(known));
  const bool shortened = strlen(typed) >= SHORTEST_FRAGMENT && strstr(known, typed);
  const int distance = edit_distance(typed, known);
  return lengthened || shortened ? MIN(distance, MAX_SLIPS) : distance;
}

static bool copy_in_capitals(struct span name, char typed[NAME_BYTES]) {
  if (!span_copy(name, typed, NAME_BYTES)) return false;
  for (size_t i = 0; i < name.length; i++) typed[i] = (char)toupper((unsigned char)typed[i]);
  return true;
}

bool setting_has_own_prefix(struct span name) {
  char typed[NAME_BYTES];
  return copy_in_capitals(span_split(&name, '_'), typed) && edit_distance(typed, "PARTCCL") <= 1;
}

const struct setting *setting_resembling(struct span name) {
  char typed[NAME_BYTES];
  if (!copy_in_capitals(name, typed)) return NULL;

  const struct setting *nearest = NULL;
  int fewest = MAX_SLIPS + 1;
  for (size_t i = 0; i < setting_count; i++) {
    const int slips = slips_between(without_prefix(typed), without_prefix(settings[i].name));
    if (slips < fewest) {
      fewest = slips;
      nearest = &settings[i];
    }
  }
  return nearest;
}
