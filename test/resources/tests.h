// Each test runs in a process of its own, which starts jobs and never calls the library.
#ifndef PARTCCL_TEST_RESOURCES_TESTS_H
#define PARTCCL_TEST_RESOURCES_TESTS_H

#include <stdbool.h>

enum { EXIT_SKIPPED = 77 };

#ifdef PARTCCL_SANITIZED
enum { SANITIZED = true };
#else
enum { SANITIZED = false };
#endif

extern struct options {
  bool is_thorough;
  unsigned seed;
  int seconds;  // after which a sweep that is not thorough starts no more trials
} options;

extern char test_name[];

// Tests come in numbered variants.
enum { SWEEPS = 12, DEVICE_SWEEPS = 4, FIRST_USE_SWEEPS = 2, WAITS = 12, CYCLES = 3 };
void test_sweep(int variant);
void test_device_sweep(int variant);
void test_first_use(int variant);
void test_device_first_use(int variant);
void test_cycles(int variant);
void test_group_limit(int variant);
void test_file_size_limit(int variant);
void test_wait(int variant);
void test_death_beside_a_stop(int variant);
void test_abort_amid_offers(int variant);
void test_blame(int variant);
void test_children_break_nothing(int variant);
void test_children_hide_no_death(int variant);
void test_signals(int variant);
void test_kills(int variant);
void test_shared_memory(int variant);
void test_containers(int variant);

#endif
