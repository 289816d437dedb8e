#include "tree.h"

#include "texts.h"
#include "topology/partition.h"

// A tree is a JSON object whose keys are its branches' labels, in the order of their arrival.
__attribute__((format(printf, 2, 3))) static json_t *branch(json_t *tree, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  json_t *label = json_vsprintf(format, arguments);
  va_end(arguments);
  const char *key = json_string_value(label);
  if (!json_object_get(tree, key)) json_object_set_new(tree, key, json_object());
  json_t *found = json_object_get(tree, key);
  json_decref(label);
  return found;
}

static json_t *numa_branch(json_t *tree, const json_t *facts, int index) {
  if (index == NO_NUMA_NODE) return branch(tree, "NUMA node unknown");
  const json_t *nodes = json_object_get(facts, "numa_nodes");
  for (size_t i = 0; i < json_array_size(nodes); i++) {
    const json_t *node = json_array_get(nodes, i);
    if (number_at(node, "index") == index)
      return branch(tree, "NUMA node %d: CPUs %s", index, text_at(node, "cpus"));
  }
  return branch(tree, "NUMA node %d", index);
}

static void add_engines(json_t *tree, const char *kind, int first, int count, int queues) {
  if (count == 1) branch(tree, "SDMA engine %d: %s, %d queues", first, kind, queues);
  if (count > 1) {
    branch(tree, "SDMA engines %d-%d: %s, %d queues each", first, first + count - 1, kind, queues);
  }
}

static void add_partition(json_t *node, const json_t *partition) {
  json_t *package = branch(node, "package %d: %s, %s, %s", number_at(partition, "package"),
                           text_at(partition, "name"), text_at(partition, "architecture"),
                           text_at(partition, "mode"));
  const char *render_node = text_at(partition, "render_node");
  json_t *device =
      branch(package, "device %d: %s, %s, %d compute units%s%s", number_at(partition, "device"),
             text_at(partition, "bus_id"), text_at(partition, "uuid"),
             number_at(partition, "compute_units"), *render_node ? ", " : "", render_node);
  const json_t *engines = json_object_get(partition, "sdma_engines");
  const int to_host = number_at(engines, "host");
  const int queues = number_at(engines, "queues_each");
  add_engines(device, "host", 0, to_host, queues);
  add_engines(device, "xGMI", to_host, number_at(engines, "xgmi"), queues);
}

// NOLINTNEXTLINE(misc-no-recursion): it is four levels deep
static void draw(json_t *tree, const char *margin, FILE *out) {
  size_t left = json_object_size(tree);
  const char *label = NULL;
  json_t *twigs = NULL;
  json_object_foreach(tree, label, twigs) {
    const bool last = --left == 0;
    char deeper[64];
    snprintf(deeper, sizeof deeper, "%s%s", margin, last ? "   " : "│  ");
    fprintf(out, "%s%s %s\n", margin, last ? "└─" : "├─", label);
    draw(twigs, deeper, out);
  }
}

static void print_root(const json_t *facts, FILE *out) {
  const int packages = number_at(facts, "package_count");
  const size_t partitions = json_array_size(json_object_get(facts, "partitions"));
  fprintf(out, "Back end %s: ", text_at(facts, "backend"));
  if (json_object_get(facts, "error")) {
    fprintf(out, "%s\n", text_at(facts, "error"));
  } else if (partitions == 0) {
    fprintf(out, "no GPU is used\n");
  } else {
    fprintf(out, "%d package%s, %zu partition%s\n", packages, packages == 1 ? "" : "s", partitions,
            partitions == 1 ? "" : "s");
  }
}

void tree_print(const json_t *facts, FILE *out) {
  json_t *tree = json_object();
  const json_t *nodes = json_object_get(facts, "numa_nodes");
  for (size_t i = 0; i < json_array_size(nodes); i++)
    numa_branch(tree, facts, number_at(json_array_get(nodes, i), "index"));
  const json_t *partitions = json_object_get(facts, "partitions");
  for (size_t i = 0; i < json_array_size(partitions); i++) {
    const json_t *partition = json_array_get(partitions, i);
    add_partition(numa_branch(tree, facts, number_at(partition, "numa_node")), partition);
  }
  print_root(facts, out);
  draw(tree, "", out);
  json_decref(tree);
}
