#include "topology/inventory.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "topology/agents.h"
#include "topology/pci.h"

static ncclResult_t describe(const struct backend *backend, int ordinal,
                             struct inventory_item *item) {
  struct device_label label = {0};
  TRY(backend->read_label(ordinal, &label));
  memcpy(item->partition.uuid, label.uuid, sizeof label.uuid);
  memcpy(item->partition.bus_id, label.bus_id, sizeof label.bus_id);
  memcpy(item->name, label.name, sizeof label.name);
  memcpy(item->architecture, label.architecture, sizeof label.architecture);
  item->units = label.units;
  partition_locate(backend->kind, label.is_mig, &item->partition);
  return ncclSuccess;
}

static bool are_cut_from_one_gpu(const struct partition *a, const struct partition *b) {
  return a->mode == MODE_MIG ? pci_share_device(a->bus_id, b->bus_id)
                             : partitions_share_package(a, b);
}

static void number_package(struct inventory *inventory, struct inventory_item *item) {
  const struct inventory_item *first = inventory->items;
  while (!are_cut_from_one_gpu(&first->partition, &item->partition)) first++;
  item->package = first == item ? inventory->package_count++ : first->package;
}

static ncclResult_t add_links(const struct inventory *inventory, const struct agent *agent,
                              struct inventory_item *item) {
  struct kfd_links links;
  kfd_read_links(&agent->kfd, &links);
  item->links = calloc(inventory->count, sizeof *item->links);
  if (!item->links) return FAIL_NO_MEMORY();
  for (int peer = 0; peer < inventory->count; peer++) {
    const struct kfd_link *link = kfd_link_to(&links, inventory->items[peer].partition.gpu_id);
    if (!link) continue;
    item->links[item->link_count++] =
        (struct inventory_link){peer, link->is_xgmi, link->weight, link->megabytes_per_second};
  }
  return ncclSuccess;
}

static ncclResult_t add_amd_facts(const struct inventory *inventory, struct inventory_item *item) {
  const struct agent *agent = agent_at(item->partition.bus_id);
  if (!agent) return ncclSuccess;
  memcpy(item->name, agent->name, sizeof item->name);
  agent_name_architecture(agent, item->architecture);
  item->units = agent->units;
  item->has_fnuz_fp8 = agent_has_fnuz_fp8(agent);
  item->xccs = agent->xccs;
  item->host_engines = agent->host_engines;
  item->xgmi_engines = agent->xgmi_engines;
  item->slots_per_engine = agent->kfd.slots_per_engine;
  item->render_minor = agent->kfd.render_minor;
  return add_links(inventory, agent, item);
}

static ncclResult_t fill(const struct backend *backend, struct inventory *inventory) {
  for (int i = 0; i < inventory->count; i++) {
    TRY(describe(backend, i, &inventory->items[i]));
    number_package(inventory, &inventory->items[i]);
  }
  for (int i = 0; backend->kind == BACKEND_HIP && i < inventory->count; i++) {
    TRY(add_amd_facts(inventory, &inventory->items[i]));
  }
  return ncclSuccess;
}

ncclResult_t inventory_take(const struct config *config, struct inventory *inventory) {
  const struct backend *backend = NULL;
  int count = 0;
  TRY(backend_choose(config->backend, &backend));
  TRY(backend->count_devices(&count));
  struct inventory taken = {backend->kind, 0, count, calloc(count, sizeof *taken.items)};
  if (!taken.items) return FAIL_NO_MEMORY();
  const ncclResult_t result = fill(backend, &taken);
  if (result == ncclSuccess) {
    *inventory = taken;
  } else {
    inventory_free(&taken);
  }
  return result;
}

void inventory_free(struct inventory *inventory) {
  for (int i = 0; i < inventory->count; i++) free(inventory->items[i].links);
  free(inventory->items);
  *inventory = (struct inventory){0};
}
