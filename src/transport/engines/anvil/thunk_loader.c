#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "core/error.h"
#include "core/text.h"
#include "topology/hsa.h"
#include "transport/engines/anvil/thunk.h"

static const struct thunk *loaded;
static char why_not_loaded[ERROR_TEXT_BYTES / 2] = "this build of the library has no libhsakmt";

// The library's run path leads to the module beside it.
static void load(void) {
#ifdef PARTCCL_HAVE_THUNK
  // Python wheels bring a libdrm under another name, and only that one has ROCr's render nodes.
  hsa_share_libdrm();
  void *module = dlopen("libpartccl_hsakmt.so", RTLD_NOW);
  const struct thunk *thunk = module ? dlsym(module, THUNK_SYMBOL) : NULL;
  const char *failure = thunk ? thunk->start() : dlerror();
  if (failure) {
    snprintf(why_not_loaded, sizeof why_not_loaded, "%s", failure);
  } else {
    loaded = thunk;
  }
#endif
}

const struct thunk *thunk_load(struct text *reason) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (!loaded) text_append(reason, "%s", why_not_loaded);
  return loaded;
}
