// The machine's NUMA nodes and partitions.
#include <stdlib.h>

#include "core/affinity.h"
#include "core/error.h"
#include "facts.h"
#include "texts.h"
#include "topology/inventory.h"

static json_t *describe_numa_nodes(void) {
  const struct numa_map *map = numa_map_of_host();
  json_t *nodes = json_array();
  for (int i = 0; i < map->count; i++) {
    char *cpus = NULL;
    hwloc_bitmap_list_asprintf(&cpus, map->nodes[i].cpus);
    json_array_append_new(nodes, json_pack("{si ss?}", "index", map->nodes[i].index, "cpus", cpus));
    free(cpus);
  }
  return nodes;
}

// As the vendor's own tools spell it. HIP's bytes are hex digits already.
static json_t *describe_uuid(enum backend_kind backend, const struct partition *partition) {
  char uuid[64] = "";
  struct text text = TEXT_IN(uuid);
  text_append(&text, "%s-", partition->mode == MODE_MIG ? "MIG" : "GPU");
  for (int i = 0; i < UUID_BYTES; i++) {
    const bool starts_group = i >= 4 && i <= 10 && i % 2 == 0;
    if (backend == BACKEND_CUDA && starts_group) text_append(&text, "-");
    text_append(&text, backend == BACKEND_HIP ? "%c" : "%02x", partition->uuid[i]);
  }
  return json_of_text(uuid);
}

static json_t *describe_links(const struct inventory_item *item) {
  json_t *links = json_array();
  for (int i = 0; i < item->link_count; i++) {
    const struct inventory_link *link = &item->links[i];
    json_array_append_new(links, json_pack("{si ss si si}", "device", link->peer, "type",
                                           link->is_xgmi ? "xGMI" : "PCIe", "weight", link->weight,
                                           "megabytes_per_second", link->megabytes_per_second));
  }
  return links;
}

static void add_amd_facts(json_t *partition, const struct inventory_item *item) {
  json_object_set_new(partition, "xccs", json_integer(item->xccs));
  json_object_set_new(partition, "xgmi_physical_id", json_integer(item->partition.hive_place));
  json_object_set_new(partition, "render_node",
                      json_sprintf("/dev/dri/renderD%d", item->render_minor));
  json_object_set_new(partition, "sdma_engines",
                      json_pack("{si si si}", "host", item->host_engines, "xgmi",
                                item->xgmi_engines, "queues_each", item->slots_per_engine));
  json_object_set_new(partition, "links", describe_links(item));
}

static json_t *describe_partition(const struct inventory *inventory, int device) {
  const struct inventory_item *item = &inventory->items[device];
  const struct partition *identity = &item->partition;
  // clang-format off
  json_t *partition = json_pack("{si so so ss si si so so si ss}",
      "device", device,
      "uuid", describe_uuid(inventory->backend, identity),
      "bus_id", json_of_text(identity->bus_id),
      "mode", partition_mode_name(identity->mode),
      "numa_node", identity->numa_node,
      "package", item->package,
      "name", json_of_text(item->name),
      "architecture", json_of_text(item->architecture),
      "compute_units", item->units,
      "fp8", item->has_fnuz_fp8 ? "FNUZ" : "OCP");
  // clang-format on
  if (item->render_minor != 0) add_amd_facts(partition, item);
  return partition;
}

void facts_add_machine(json_t *facts, const struct config *config) {
  struct inventory inventory = {.backend = config->backend};
  if (inventory_take(config, &inventory) != ncclSuccess)
    json_object_set_new(facts, "error", json_of_text(error_text_of_thread()));
  // The CPU back end's one device is the host.
  const bool on_gpus = inventory.backend != BACKEND_CPU;
  json_t *partitions = json_array();
  for (int device = 0; on_gpus && device < inventory.count; device++)
    json_array_append_new(partitions, describe_partition(&inventory, device));
  json_object_set_new(facts, "backend", json_string(backend_name(inventory.backend)));
  json_object_set_new(facts, "numa_nodes", describe_numa_nodes());
  json_object_set_new(facts, "package_count", json_integer(on_gpus ? inventory.package_count : 0));
  json_object_set_new(facts, "partitions", partitions);
  inventory_free(&inventory);
}
