#include "core/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

void text_append_list(struct text *text, const char *format, va_list arguments) {
  const size_t room = text->capacity - text->length;
  const int wanted = vsnprintf(text->chars + text->length, room, format, arguments);
  if (wanted > 0) text->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

void text_append(struct text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_append_list(text, format, arguments);
  va_end(arguments);
}

void text_append_errno(struct text *text, int system_error) {
  char buffer[128];
  text_append(text, ": %s", strerror_r(system_error, buffer, sizeof buffer));
}

static struct span span_from(struct span span, size_t start) {
  return (struct span){span.chars + start, span.length - start};
}

struct span span_of(const char *string) {
  return (struct span){string, strlen(string)};
}

struct span span_trim(struct span span) {
  while (span.length > 0 && isspace((unsigned char)span.chars[0])) span = span_from(span, 1);
  while (span.length > 0 && isspace((unsigned char)span.chars[span.length - 1])) span.length--;
  return span;
}

bool span_equals(struct span span, const char *string) {
  return span.length == strlen(string) && memcmp(span.chars, string, span.length) == 0;
}

bool span_equals_any_case(struct span span, const char *string) {
  return span.length == strlen(string) && strncasecmp(span.chars, string, span.length) == 0;
}

bool span_starts_with(struct span span, struct span prefix) {
  return span.length >= prefix.length && memcmp(span.chars, prefix.chars, prefix.length) == 0;
}

bool span_skip(struct span *span, const char *prefix) {
  if (!span_starts_with(*span, span_of(prefix))) return false;
  *span = span_from(*span, strlen(prefix));
  return true;
}

struct span span_split(struct span *rest, char separator) {
  const char *found = memchr(rest->chars, separator, rest->length);
  const struct span first = {rest->chars, found ? (size_t)(found - rest->chars) : rest->length};
  *rest = span_from(*rest, found ? first.length + 1 : first.length);
  return first;
}

bool span_contains(struct span span, char wanted) {
  return memchr(span.chars, wanted, span.length) != NULL;
}

bool span_copy(struct span span, char *string, size_t capacity) {
  if (span.length >= capacity) return false;
  memcpy(string, span.chars, span.length);
  string[span.length] = '\0';
  return true;
}
