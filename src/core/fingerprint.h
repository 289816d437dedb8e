#ifndef PARTCCL_CORE_FINGERPRINT_H
#define PARTCCL_CORE_FINGERPRINT_H

#include <stdint.h>

// Of the library's source, kernels included, whatever compiled it and for which back ends.
// cmake/Fingerprint.cmake writes this function.
uint64_t build_fingerprint(void);

#endif
