#include "core/flavor.h"

#ifdef PARTCCL_RCCL
const struct flavor library_flavor = {"RCCL", ".rccl.conf", "/etc/rccl.conf"};
#else
const struct flavor library_flavor = {"NCCL", ".nccl.conf", "/etc/nccl.conf"};
#endif
