#include "comm/bootstrap/wire.h"

#include "core/keyed_hash.h"

static uint64_t proof_of(const struct job_secret *secret, const struct sealed_greeting *sealed) {
  const struct job_secret key = secret_derive(secret, FOR_GREETING_PROOF, 0);
  return keyed_hash(key.words, sealed, offsetof(struct sealed_greeting, proof));
}

void wire_seal(const struct job_secret *secret, uint64_t nonce, const struct greeting *greeting,
               struct sealed_greeting *sealed) {
  *sealed = (struct sealed_greeting){.magic = WIRE_MAGIC, .nonce = nonce, .masked = *greeting};
  secret_mask(secret, FOR_GREETING_MASK, nonce, &sealed->masked, sizeof sealed->masked);
  sealed->proof = proof_of(secret, sealed);
}

bool wire_unseal(const struct job_secret *secret, const struct sealed_greeting *sealed,
                 struct greeting *greeting) {
  if (sealed->magic != WIRE_MAGIC || sealed->proof != proof_of(secret, sealed)) return false;
  *greeting = sealed->masked;
  secret_mask(secret, FOR_GREETING_MASK, sealed->nonce, greeting, sizeof *greeting);
  greeting->roll.occasion[sizeof greeting->roll.occasion - 1] = '\0';
  return greeting->rank_count <= BOOTSTRAP_MAX_RANKS && greeting->rank < greeting->rank_count;
}

uint64_t wire_welcome(const struct job_secret *secret, uint64_t nonce) {
  return secret_derive(secret, FOR_WELCOME, nonce).words[0];
}
