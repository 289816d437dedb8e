#include "core/keyed_hash.h"

enum { ROUNDS_PER_WORD = 2, FINAL_ROUNDS = 4 };

static uint64_t rotate(uint64_t word, unsigned bits) {
  return (word << bits) | (word >> (64 - bits));
}

static void mix(uint64_t *sum, uint64_t *other, unsigned bits) {
  *sum += *other;
  *other = rotate(*other, bits) ^ *sum;
}

static void stir(uint64_t state[4], int rounds) {
  for (int round = 0; round < rounds; round++) {
    mix(&state[0], &state[1], 13);
    mix(&state[2], &state[3], 16);
    state[0] = rotate(state[0], 32);
    mix(&state[2], &state[1], 17);
    mix(&state[0], &state[3], 21);
    state[2] = rotate(state[2], 32);
  }
}

static void absorb(uint64_t state[4], uint64_t word) {
  state[3] ^= word;
  stir(state, ROUNDS_PER_WORD);
  state[0] ^= word;
}

uint64_t keyed_hash(const uint64_t key[2], const void *data, size_t bytes) {
  uint64_t state[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                       key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
  uint64_t word = 0;
  for (size_t i = 0; i < bytes; i++) {
    word |= (uint64_t)((const uint8_t *)data)[i] << (8 * (i % 8));
    if (i % 8 < 7) continue;
    absorb(state, word);
    word = 0;
  }
  absorb(state, word | ((uint64_t)bytes << 56));
  state[2] ^= 0xff;
  stir(state, FINAL_ROUNDS);
  return state[0] ^ state[1] ^ state[2] ^ state[3];
}
