// Failures, for code that does without GoogleTest's headers.
#ifndef PARTCCL_TEST_CHECKS_H
#define PARTCCL_TEST_CHECKS_H

#include <functional>
#include <initializer_list>
#include <string>

#include "nccl.h"

struct Source {
  const char *file;
  int line;
  const char *text;
};

#define SOURCE(text) (Source{__FILE_NAME__, __LINE__, text})

void Fail(const Source &source, const std::string &message);
// Fails and ends the process, for when the ranks cannot stay in step. The launcher ends the rest.
[[noreturn]] void Abandon(const Source &source, const std::string &message);
int FailureCount();

void Must(const Source &source, ncclResult_t result);
void Must(const Source &source, bool client_succeeded);
void MustSystem(const Source &source, bool succeeded);
// The result is `expected`, and ncclGetLastError has all of `words`, in either case.
void ExpectError(const Source &source, ncclResult_t result, ncclResult_t expected,
                 std::initializer_list<std::string> words);
// The call gives `expected` and a new reason. No other thread of the process may cause errors.
void ExpectRefusal(const Source &source, const std::function<ncclResult_t()> &call,
                   ncclResult_t expected);

// For a call of the library or of the client that must succeed.
#define MUST(call) Must(SOURCE(#call), (call))
#define MUST_SYSTEM(condition) MustSystem(SOURCE(#condition), (condition))
#define EXPECT_ERROR(result, expected, ...) \
  ExpectError(SOURCE(#result), (result), (expected), {__VA_ARGS__})
#define EXPECT_REFUSAL(call, expected) \
  ExpectRefusal(SOURCE(#call), [&] { return (call); }, (expected))

#endif
