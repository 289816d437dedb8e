// The versions of the library, and of what it runs on.
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "facts.h"
#include "nccl.h"
#include "texts.h"

// The name of a runtime's file ends in its version.
static int add_library(struct dl_phdr_info *library, size_t size, void *versions) {
  (void)size;
  static const char *const wanted[] = {"libnccl", "libamdhip64", "libhsa-runtime64", "libcuda",
                                       "libhwloc"};
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
    struct span name = span_of(basename(library->dlpi_name));
    if (!span_skip(&name, wanted[i]) || !span_skip(&name, ".so")) continue;
    char *path = realpath(library->dlpi_name, NULL);
    if (path) json_object_set_new(versions, wanted[i], json_of_text(path));
    free(path);
  }
  return 0;
}

// A driver that came with the kernel has no version of its own.
static void add_driver(json_t *versions, const char *key, const char *path) {
  FILE *file = fopen(path, "re");
  if (!file) return;
  char line[128];
  if (fgets(line, sizeof line, file))
    json_object_set_new(versions, key, json_of_span(span_trim(span_of(line))));
  fclose(file);
}

void facts_add_versions(json_t *facts) {
  int code = 0;
  ncclGetVersion(&code);
  json_t *versions =
      json_pack("{ss so}", "partccl", PARTCCL_VERSION, "nccl_api",
                json_sprintf("%d.%d.%d", code / 10000, code / 100 % 100, code % 100));
  struct utsname system;
  if (uname(&system) == 0) json_object_set_new(versions, "linux", json_of_text(system.release));
  add_driver(versions, "amdgpu", "/sys/module/amdgpu/version");
  add_driver(versions, "nvidia", "/sys/module/nvidia/version");
  dl_iterate_phdr(add_library, versions);
  json_object_set_new(facts, "versions", versions);
}
