#include "core/config_sources.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/flavor.h"

enum { MAX_FILE_BYTES = 64 * 1024, PASSWD_ENTRY_BYTES = 4096 };

static const char byte_order_mark[] = "\xef\xbb\xbf";

static void read_environment(struct config_reader *reader) {
  for (char **variable = environ; variable && *variable; variable++) {
    struct span rest = span_of(*variable);
    const struct span name = span_split(&rest, '=');
    reader->assign(reader, &(struct assignment){name, span_trim(rest), "environment", NULL});
  }
}

static bool is_name(struct span name) {
  for (size_t i = 0; i < name.length; i++) {
    if (!isalnum((unsigned char)name.chars[i]) && name.chars[i] != '_') return false;
  }
  return name.length > 0;
}

static struct span without_export(struct span name) {
  if (span_skip(&name, "export ") || span_skip(&name, "export\t")) return span_trim(name);
  return name;
}

// As in the shell, a comment starts at a # after a space.
static struct span without_comment(struct span value) {
  for (size_t i = 1; i < value.length; i++) {
    if (value.chars[i] == '#' && isspace((unsigned char)value.chars[i - 1])) value.length = i;
  }
  return span_trim(value);
}

// Typographic quotes, a no-break space or a second assignment would pass as part of a text.
static bool is_plain(struct span value) {
  static const char *const traps[] = {"\u201c", "\u201d", "\u2018",   "\u2019",
                                      "\u00a0", " NCCL_", " PARTCCL_"};
  for (size_t i = 0; i < sizeof traps / sizeof *traps; i++) {
    if (memmem(value.chars, value.length, traps[i], strlen(traps[i]))) return false;
  }
  return true;
}

static bool parse_value(struct span written, struct span *value) {
  struct span rest = span_trim(written);
  if (!span_skip(&rest, "\"") && !span_skip(&rest, "'")) {
    *value = without_comment(written);
    return is_plain(*value);
  }
  const char quote = rest.chars[-1];
  if (!span_contains(rest, quote)) return false;
  *value = span_trim(span_split(&rest, quote));
  return without_comment(rest).length == 0;
}

static bool parse_line(struct span line, struct assignment *assignment) {
  if (!span_contains(line, '=')) return false;
  assignment->name = without_export(span_trim(span_split(&line, '=')));
  return is_name(assignment->name) && parse_value(line, &assignment->value);
}

// Ends at LF, CRLF or CR.
static struct span next_line(struct span *rest) {
  struct span line = {rest->chars, 0};
  while (rest->length > 0 && !span_skip(rest, "\r\n") && !span_skip(rest, "\n") &&
         !span_skip(rest, "\r")) {
    rest->chars++;
    rest->length--;
    line.length++;
  }
  return line;
}

void config_read_text(struct config_reader *reader, const char *path, struct span contents) {
  if (span_contains(contents, '\0')) {
    reader->warn("%s:1: ignoring the file, as it is not plain text; save it as UTF-8", path);
    return;
  }
  for (int number = 1; contents.length > 0; number++) {
    span_skip(&contents, byte_order_mark);  // on any line, as files get joined
    const struct span line = span_trim(next_line(&contents));
    if (line.length == 0 || line.chars[0] == '#') continue;

    char origin[PATH_MAX];
    snprintf(origin, sizeof origin, "%s:%d", path, number);
    struct assignment assignment = {.origin = origin, .file = path};
    if (parse_line(line, &assignment)) {
      reader->assign(reader, &assignment);
    } else {
      reader->warn("%s: ignoring a line that is not NAME=VALUE: %.*s", origin,
                   SPAN_ARGUMENTS(line));
    }
  }
}

// Returns 0 or an errno value.
static int read_stream(struct config_reader *reader, const char *path, FILE *stream) {
  char *contents = malloc(MAX_FILE_BYTES + 1);
  if (!contents) return ENOMEM;
  const size_t length = fread(contents, 1, MAX_FILE_BYTES + 1, stream);
  int error = ferror(stream) ? errno : 0;
  if (length > MAX_FILE_BYTES) error = EFBIG;
  if (error == 0) config_read_text(reader, path, (struct span){contents, length});
  free(contents);
  return error;
}

static void read_file(struct config_reader *reader, const char *path, bool asked_for) {
  FILE *stream = fopen(path, "re");
  // Containers often have a home directory that is absent or someone else's.
  if (!stream && !asked_for && access(path, F_OK) != 0) return;
  const int error = stream ? read_stream(reader, path, stream) : errno;
  if (stream) fclose(stream);
  if (error == 0) return;

  char reason[128] = "";
  struct text text = TEXT_IN(reason);
  text_append_errno(&text, error);
  reader->warn("cannot read the conf file %s%s", path, reason);
}

static const char *home_directory(char buffer[PASSWD_ENTRY_BYTES]) {
  const char *home = secure_getenv("HOME");
  if (home) return home;
  struct passwd entry;
  struct passwd *found = NULL;
  getpwuid_r(getuid(), &entry, buffer, PASSWD_ENTRY_BYTES, &found);
  return found ? found->pw_dir : NULL;
}

static void read_user_file(struct config_reader *reader) {
  const char *named = secure_getenv("NCCL_CONF_FILE");
  if (named && named[0] != '\0') {
    read_file(reader, named, true);
    return;
  }
  char buffer[PASSWD_ENTRY_BYTES];
  const char *home = home_directory(buffer);
  if (!home) return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", home, library_flavor.user_conf_file);
  read_file(reader, path, false);
}

void config_read_sources(struct config_reader *reader) {
  read_environment(reader);
  read_user_file(reader);
  read_file(reader, library_flavor.system_conf_file, false);
}
