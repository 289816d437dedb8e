#include "machine.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_PACKAGES = 8, XCCS = 8, ENGINES = 16, HOST_ENGINES = 2, FIRST_GPU_ID = 20000 };
// The display adapter takes one of DRM's 64 devices.
enum { MOST_GPUS = 63, FIRST_RENDER_MINOR = 128 };

static const struct product products[] = {
    {"mi300x", "AMD Instinct MI300X", 0x74a1, 90402, 38, 10, 64, 192ULL << 30},
    {"mi355x", "AMD Instinct MI355X", 0x75a3, 90500, 32, 9, 160, 288ULL << 30},
    {"gfx90a", "An MI300X that claims to be a gfx90a", 0x740f, 90010, 38, 10, 64, 192ULL << 30},
};

static struct machine chosen;

void give_up(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("stand-in KFD driver: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  abort();
}

// The first choice is the default.
static int choose(const char *variable, const char *const *choices, int count) {
  const char *value = getenv(variable);
  if (!value) return 0;
  for (int i = 0; i < count; i++) {
    if (strcasecmp(value, choices[i]) == 0) return i;
  }
  give_up("%s cannot be %s", variable, value);
}

static int number(const char *variable, int fallback, int least, int most) {
  const char *text = getenv(variable);
  if (!text) return fallback;
  char *end = NULL;
  const long value = strtol(text, &end, 10);
  if (*end != '\0' || value < least || value > most) give_up("%s cannot be %s", variable, text);
  return (int)value;
}

static void generate_gpus(int partitions) {
  static const int buses[MOST_PACKAGES] = {0x05, 0x27, 0x47, 0x65, 0x85, 0xa7, 0xc7, 0xe5};
  chosen.packages = number("KFD_STAND_IN_PACKAGES", MOST_PACKAGES, 1, MOST_PACKAGES);
  chosen.node_count = CPU_NODES;
  for (int gpu = 0; gpu < chosen.packages * partitions && gpu < MOST_GPUS; gpu++) {
    const int package = gpu / partitions;
    const int partition = gpu % partitions;
    chosen.nodes[chosen.node_count++] =
        (struct node){.gpu_id = FIRST_GPU_ID + gpu,
                      .package = package,
                      .partition = partition,
                      .cpu = package * CPU_NODES / chosen.packages,
                      .location_id = buses[package] << 8 | partition,
                      .render_minor = FIRST_RENDER_MINOR + package * XCCS + partition,
                      .host_engines = HOST_ENGINES,
                      .xgmi_engines = ENGINES / partitions - HOST_ENGINES,
                      .xccs = XCCS / partitions};
  }
}

FILE *open_in_dump(const char *format, ...) {
  char path[PATH_MAX];
  const int start = snprintf(path, sizeof path, "%s/", chosen.dump);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(path + start, sizeof path - start, format, arguments);
  va_end(arguments);
  return fopen(path, "re");
}

long long take_property(FILE *file, const char *name) {
  long long value = 0;
  const size_t length = strlen(name);
  for (char line[128]; fgets(line, sizeof line, file);) {
    if (strncmp(line, name, length) == 0 && line[length] == ' ') {
      value = strtoll(line + length, NULL, 10);
    }
  }
  fclose(file);
  return value;
}

static int recorded(int node, const char *name) {
  return (int)take_property(open_in_dump("nodes/%d/properties", node), name);
}

static void read_dump(void) {
  for (int id = 0; id < MAX_NODES; id++) {
    FILE *properties = open_in_dump("nodes/%d/properties", id);
    if (!properties) break;
    chosen.node_count++;
    if (take_property(properties, "simd_count") == 0) continue;
    const int location_id = recorded(id, "location_id");
    chosen.nodes[id] = (struct node){.gpu_id = FIRST_GPU_ID + id,
                                     .partition = location_id & 7,
                                     .location_id = location_id,
                                     .render_minor = recorded(id, "drm_render_minor"),
                                     .host_engines = recorded(id, "num_sdma_engines"),
                                     .xgmi_engines = recorded(id, "num_sdma_xgmi_engines"),
                                     .xccs = recorded(id, "num_xcc")};
  }
  if (chosen.node_count == 0) give_up("%s has no nodes/0/properties", chosen.dump);
}

static void build_machine(void) {
  static const char *const modes[] = {"CPX", "QPX", "DPX", "SPX"};
  static const char *const drivers[] = {"old", "fixed"};
  const char *const keys[] = {products[0].key, products[1].key, products[2].key};
  const int mode = choose("KFD_STAND_IN_MODE", modes, 4);
  chosen.mode = modes[mode];
  chosen.product = &products[choose("KFD_STAND_IN_GPU", keys, 3)];
  chosen.fixed_driver = choose("KFD_STAND_IN_DRIVER", drivers, 2);
  chosen.dump = getenv("KFD_STAND_IN_TOPOLOGY");
  if (chosen.dump) {
    read_dump();
  } else {
    generate_gpus(XCCS >> mode);
  }
  const int denied = number("KFD_STAND_IN_DENIED", 0, 0, chosen.node_count - CPU_NODES);
  for (int i = 0; i < denied; i++) chosen.nodes[CPU_NODES + i].denied = true;
}

const struct machine *machine(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, build_machine);
  return &chosen;
}

int node_of_gpu(uint32_t gpu_id) {
  for (int id = 0; gpu_id != 0 && id < machine()->node_count; id++) {
    if (machine()->nodes[id].gpu_id == gpu_id) return id;
  }
  return -1;
}

int physical_id(int package) {
  static const int ids[MOST_PACKAGES] = {3, 0, 2, 1, 7, 4, 6, 5};
  return ids[package];
}
