// Which algorithm a collective gets.
#ifndef PARTCCL_COLL_CHOICE_H
#define PARTCCL_COLL_CHOICE_H

#include "coll/plan.h"

struct choice {
  enum algorithm algorithm;
  bool tries_direct;
};

// Needs only the plan's collective, bytes and rank count.
struct choice choose_algorithm(const struct shape *shape, const struct scratch *scratch,
                               const struct plan *plan);

#endif
