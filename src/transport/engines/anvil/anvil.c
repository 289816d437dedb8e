#include "transport/engines/anvil/anvil.h"

bool anvil_connect(const struct anvil_request *request, struct anvil *anvil, struct text *reason) {
  (void)request;
  *anvil = (struct anvil){0};
  text_append(reason, "this build of the library has no libhsakmt");
  return false;
}

void anvil_close(struct anvil *anvil) {
  *anvil = (struct anvil){0};
}
