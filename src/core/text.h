// Building and taking apart text, within bounds and without allocating.
#ifndef PARTCCL_CORE_TEXT_H
#define PARTCCL_CORE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

// Grows in the caller's buffer, and stays terminated. What does not fit is cut off.
struct text {
  char *chars;
  size_t capacity;
  size_t length;
};

// Starts at the beginning of an array that holds an empty string.
#define TEXT_IN(array) {(array), sizeof(array), 0}

void text_append(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_append_list(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
// Appends a colon and the description of an errno value.
void text_append_errno(struct text *text, int system_error);

// A part of someone else's string.
struct span {
  const char *chars;
  size_t length;
};

// The arguments for "%.*s".
#define SPAN_ARGUMENTS(span) (int)(span).length, (span).chars

struct span span_of(const char *string);
struct span span_trim(struct span span);
bool span_equals(struct span span, const char *string);
bool span_equals_any_case(struct span span, const char *string);
bool span_starts_with(struct span span, struct span prefix);
// Removes `prefix` if it is there.
bool span_skip(struct span *span, const char *prefix);
// Removes and returns what comes before the first `separator`, or everything if there is none. The
// separator is dropped.
struct span span_split(struct span *rest, char separator);
bool span_contains(struct span span, char wanted);
// Makes a string of it, if it fits.
bool span_copy(struct span span, char *string, size_t capacity);

#endif
