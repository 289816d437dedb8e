#include "transport/imports.h"

#include <stdlib.h>

#include "core/clock.h"

enum { LONGEST_DELAY_MICROSECONDS = 1000000 };

struct import {
  struct import *next;
  int sender;
  uint64_t number;
  const struct device *device;
  struct mapping mapping;
  int64_t retracted_at;  // 0 while it is in use
};

static void release_first(struct import **link) {
  struct import *import = *link;
  *link = import->next;
  import->device->backend->memory->release(import->device, &import->mapping);
  free(import);
}

uint64_t imports_accept(struct import **imports, const struct site *site,
                        const struct parcel *offer) {
  const struct device *device = site->device;
  struct import *import = malloc(sizeof *import);
  if (!import) return 0;
  *import = (struct import){*imports, offer->sender, offer->number, device, .retracted_at = 0};
  if (device->backend->memory->import_ticket(device, &offer->ticket, &import->mapping) !=
      ncclSuccess) {
    free(import);
    return 0;
  }
  *imports = import;
  return site_grant(site, device, &import->mapping) ? (uintptr_t)import->mapping.base : 0;
}

void imports_retract(struct import **imports, const struct parcel *notice) {
  for (struct import *import = *imports; import; import = import->next) {
    if (import->sender == notice->sender && import->number == notice->number) {
      import->retracted_at = clock_microseconds();
    }
  }
}

void imports_tidy(struct import **imports, bool (*is_idle)(void *context), void *context) {
  while (*imports) {
    const struct import *import = *imports;
    if (import->retracted_at != 0 &&
        (import->mapping.kind != MAPPING_BY_IPC || is_idle(context) ||
         clock_microseconds() - import->retracted_at > LONGEST_DELAY_MICROSECONDS)) {
      release_first(imports);
    } else {
      imports = &(*imports)->next;
    }
  }
}

void imports_release(struct import **imports) {
  while (*imports) release_first(imports);
}
