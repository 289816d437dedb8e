#include "comm/bootstrap/secret.h"

#include "core/keyed_hash.h"

static uint64_t draw_word(const struct job_secret *secret, enum secret_use use, uint64_t number,
                          uint64_t index) {
  const uint64_t input[] = {use, number, index};
  return keyed_hash(secret->words, input, sizeof input);
}

struct job_secret secret_derive(const struct job_secret *secret, enum secret_use use,
                                uint64_t number) {
  return (struct job_secret){
      {draw_word(secret, use, number, 0), draw_word(secret, use, number, 1)}};
}

void secret_mask(const struct job_secret *secret, enum secret_use use, uint64_t number, void *data,
                 size_t bytes) {
  uint64_t mask = 0;
  for (size_t i = 0; i < bytes; i++, mask >>= 8) {
    if (i % sizeof mask == 0) mask = draw_word(secret, use, number, i);
    ((uint8_t *)data)[i] ^= (uint8_t)mask;
  }
}
