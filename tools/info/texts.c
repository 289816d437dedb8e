#include "texts.h"

#include <err.h>
#include <stdlib.h>

#include "options.h"

enum { ESCAPE_BYTES = 4, ASCII_DELETE = 0x7f };

static json_t *escape(struct span text, bool keeps_utf8) {
  const size_t capacity = (text.length * ESCAPE_BYTES) + 1;
  struct text escaped = {calloc(capacity, 1), capacity, 0};
  if (!escaped.chars) errx(STATUS_FAILED, "out of memory");
  for (size_t i = 0; i < text.length; i++) {
    const unsigned char byte = text.chars[i];
    const bool plain = byte > ASCII_DELETE ? keeps_utf8 : byte >= ' ' && byte != ASCII_DELETE;
    text_append(&escaped, plain ? "%c" : "\\x%02x", byte);
  }
  json_t *string = json_string(escaped.chars);
  free(escaped.chars);
  return string;
}

json_t *json_of_span(struct span text) {
  json_t *string = escape(text, true);
  return string ? string : escape(text, false);
}

json_t *json_of_text(const char *text) {
  return json_of_span(span_of(text));
}

const char *text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

int number_at(const json_t *object, const char *key) {
  return (int)json_integer_value(json_object_get(object, key));
}
