#include "support/options.h"

#include <cstdlib>

namespace {

uint64_t Number(const char *variable) {
  const char *text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtoull(text, nullptr, 0);
}

}  // namespace

const Options &Options::Get() {
  static const Options kOptions = {Number("API_TEST_SEED"),
                                   Number("API_TEST_PROGRAMS"),
                                   Number("API_TEST_SOAK_CALLS"),
                                   Number("API_TEST_KILLS"),
                                   static_cast<int>(Number("API_TEST_STOP_SECONDS")),
                                   static_cast<int>(Number("API_TEST_STALL_SECONDS")),
                                   kSanitized || Number("API_TEST_BRIEF") != 0,
                                   Number("API_TEST_VERBOSE") != 0};
  return kOptions;
}
