// What all models use.

// Promela's `if` waits unless it has an `else`.
#define WHEN(condition) if :: else :: (condition) ->
#define END fi

#define SMALLER(a, b) ((a) < (b) -> (a) : (b))
#define BIT(n) (1 << (n))

// A mutation breaks one rule. It is a hidden byte, which the environment variable of its name
// sets, so that one verifier serves them all.
c_decl {
\#include <stdlib.h>
}
#define DECLARE_MUTATION(name) hidden byte name;
#define READ_MUTATION(name) c_code { name = getenv(#name) != NULL; };

// The check knows a wrong access by this assertion.
hidden int found, expected;

#define EXPECT(got, wanted) \
  found = got;              \
  expected = wanted;        \
  assert(found == expected)
