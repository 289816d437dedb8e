// The fuzz targets, and how they take their input apart.
#ifndef PARTCCL_TEST_FUZZ_H
#define PARTCCL_TEST_FUZZ_H

#include "core/text.h"

// Fills with zeros once the input has run out.
void take(struct span *input, void *data, size_t bytes);
unsigned take_byte(struct span *input);
// Up to that many bytes.
struct span take_span(struct span *input, size_t bytes);

void check(bool holds, const char *what);
#define CHECK(condition) check((condition), #condition)

void fuzz_conf_file(struct span input);
void fuzz_variable(struct span input);
void fuzz_id(struct span input);
void fuzz_member(struct span input);
void fuzz_root(struct span input);
void fuzz_records(struct span input);
void fuzz_motions(struct span input);

#endif
