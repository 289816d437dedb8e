// What differs between libnccl and librccl. flavor.c is compiled once for each.
#ifndef PARTCCL_CORE_FLAVOR_H
#define PARTCCL_CORE_FLAVOR_H

struct flavor {
  const char *name;
  const char *user_conf_file;  // in the home directory
  const char *system_conf_file;
};

extern const struct flavor library_flavor;

#endif
