// The suite's own settings. docs/testing.md describes them.
#ifndef PARTCCL_TEST_OPTIONS_H
#define PARTCCL_TEST_OPTIONS_H

#include <cstdint>

#ifdef PARTCCL_SANITIZED
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

// In seconds, as the library promises them, with slack under sanitizers.
constexpr double kErrorLimit = kSanitized ? 6 : 2;
constexpr double kAbortLimit = kSanitized ? 3 : 1;

struct Options {
  uint64_t seed;
  uint64_t programs;  // 0 for the usual number, as in the next three
  uint64_t soak_calls;
  uint64_t kills;
  int stop_seconds;
  int stall_seconds;  // 0 for the back end's default
  bool brief;
  bool verbose;

  static const Options &Get();
};

#endif
