#include "support/checks.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "client.h"

namespace {

std::string Describe(ncclResult_t result) {
  return std::to_string(result) + " (" + ncclGetErrorString(result) + ")";
}

std::string LastError() {
  return std::string("; the last error is \"") + ncclGetLastError(nullptr) + "\"";
}

}  // namespace

void Abandon(const Source &source, const std::string &message) {
  Fail(source, message);
  (void)std::fflush(nullptr);
  _exit(1);
}

void Must(const Source &source, ncclResult_t result) {
  if (result != ncclSuccess) Abandon(source, "gave " + Describe(result) + LastError());
}

void Must(const Source &source, bool client_succeeded) {
  if (!client_succeeded) Abandon(source, client_error());
}

void MustSystem(const Source &source, bool succeeded) {
  if (!succeeded) Abandon(source, std::strerror(errno));
}

void ExpectError(const Source &source, ncclResult_t result, ncclResult_t expected,
                 std::initializer_list<std::string> words) {
  if (result != expected) {
    Fail(source, "gave " + Describe(result) + ", not " + Describe(expected) + LastError());
    return;
  }
  for (const std::string &word : words) {
    if (strcasestr(ncclGetLastError(nullptr), word.c_str()) == nullptr) {
      Fail(source, "does not mention \"" + word + "\"" + LastError());
    }
  }
}

void ExpectRefusal(const Source &source, const std::function<ncclResult_t()> &call,
                   ncclResult_t expected) {
  // An unrelated error first, so that an earlier call's reason cannot pass for this one's.
  (void)ncclGetVersion(nullptr);
  const std::string unrelated = ncclGetLastError(nullptr);
  ExpectError(source, call(), expected, {});
  if (unrelated == ncclGetLastError(nullptr)) Fail(source, "left no reason" + LastError());
}
