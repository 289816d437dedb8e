// Conf files and variables, and the settings that are parsed further when they are used.
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "comm/bootstrap/address.h"
#include "core/setting.h"
#include "fuzz.h"
#include "wires.h"

// Whatever a setting has become, it is a value that could have been written.
static void check_setting(const struct setting *setting, struct config *config) {
  char written[SETTING_VALUE_BYTES];
  setting_format(setting, config, written);
  if (written[0] == '\0') return;
  char again[SETTING_VALUE_BYTES];
  CHECK(setting_parse(setting, span_of(written), config));
  setting_format(setting, config, again);
  CHECK(strcmp(written, again) == 0);
}

static void check_addresses(const struct config *config) {
  union address address;
  if (address_from_comm_id(config, &address) == ncclSuccess) {
    CHECK(address_bytes(&address) != 0 && address_port(&address) != 0);
    CHECK(strchr(address_name(&address).chars, ':') != NULL);
  }
  address = (union address){.v4.sin_family = AF_INET};
  const struct ifaddrs only = {
      .ifa_name = "lo", .ifa_flags = IFF_RUNNING, .ifa_addr = &address.any};
  const struct ifaddrs *chosen = address_choose_interface(config, &only);
  CHECK(!chosen || chosen == &only);
}

static void load_and_check(char *variable, struct span conf_file) {
  char **const environment = environ;
  char *variables[] = {"HOME=/", variable, NULL};
  struct config config;
  environ = variables;
  wires.conf_file = conf_file;
  config_load_quietly(&config);
  wires.conf_file = (struct span){0};
  environ = environment;
  CHECK(config.protocols != 0);
  CHECK(config.max_ctas == CONFIG_UNSET || config.min_ctas <= config.max_ctas);
  for (size_t i = 0; i < setting_count; i++) check_setting(&settings[i], &config);
  check_addresses(&config);
}

void fuzz_conf_file(struct span input) {
  load_and_check(NULL, input);
}

// The first byte chooses a setting, or leaves the name to the rest.
void fuzz_variable(struct span input) {
  const size_t index = take_byte(&input) % (setting_count + 1);
  char variable[2 * SETTING_VALUE_BYTES];
  snprintf(variable, sizeof variable, "%s%s%.*s", index < setting_count ? settings[index].name : "",
           index < setting_count ? "=" : "", SPAN_ARGUMENTS(input));
  load_and_check(variable, span_of("\n"));
}
