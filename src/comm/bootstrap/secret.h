// What proves membership of a job. It never leaves a process, but for within a unique id or a
// record; all that a stranger can see is drawn from it in a way that cannot be reversed.
#ifndef PARTCCL_COMM_BOOTSTRAP_SECRET_H
#define PARTCCL_COMM_BOOTSTRAP_SECRET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct job_secret {
  uint64_t words[2];
};

enum secret_use {
  FOR_TOPIC,
  FOR_SOCKET_NAME,
  FOR_GREETING_MASK,
  FOR_GREETING_PROOF,
  FOR_WELCOME,
  FOR_FAREWELL_MASK,
};

// Another secret, which tells nothing of this one, nor of those for other uses or numbers.
struct job_secret secret_derive(const struct job_secret *secret, enum secret_use use,
                                uint64_t number);
// Makes the bytes unreadable without the secret, or readable again. No other bytes may be masked
// with that use and number.
void secret_mask(const struct job_secret *secret, enum secret_use use, uint64_t number, void *data,
                 size_t bytes);

static inline bool secrets_equal(const struct job_secret *left, const struct job_secret *right) {
  return left->words[0] == right->words[0] && left->words[1] == right->words[1];
}

#endif
