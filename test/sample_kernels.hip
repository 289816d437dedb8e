// The kernels for one element type. That reaches all that the platform headers do differently for
// a GPU, in a fraction of the time to compile.
#include "kernels/args.h"

#undef FOR_EACH_ELEMENT
#define FOR_EACH_ELEMENT(X, with) X(with, bf16)

#include "kernels/collectives.hip"
