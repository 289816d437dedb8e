#ifndef PARTCCL_CORE_KEYED_HASH_H
#define PARTCCL_CORE_KEYED_HASH_H

#include <stddef.h>
#include <stdint.h>

// SipHash-2-4. Whoever lacks the key can neither predict a value, nor work the key out from any.
uint64_t keyed_hash(const uint64_t key[2], const void *data, size_t bytes);

#endif
