// Writes flags and waits for them, where the runtime has no such operations for streams.
#ifndef PARTCCL_KERNELS_FLAGS_H
#define PARTCCL_KERNELS_FLAGS_H

#include "kernels/rank.h"

namespace {

// The host ends a hopeless wait, by raising the flag's upper half.
DEVICE void run_flag_operations(const flag_batch &all) {
  ROLLED
  for (int i = 0; i < all.count; i++) {
    const flag_operation operation = all.operations[i];
    if (operation.action == FLAG_AWAIT) {
      ROLLED
      for (unsigned polls = 1; load_flag(operation.flag) < operation.value; polls++)
        back_off(polls);
      acquire_fence();
      continue;
    }
    release_fence(false);
    if (operation.action == FLAG_WRITE) {
      store_flag(operation.flag, operation.value);
    } else {
      store_flag(reinterpret_cast<uint32_t *>(operation.flag),
                 static_cast<uint32_t>(operation.value));
    }
  }
}

}  // namespace

#endif
