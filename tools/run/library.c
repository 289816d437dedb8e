#include "library.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRELOAD_SEPARATORS " :"

// Leaves the directory in `path`, and returns the file's name.
static const char *split_off_name(struct path *path) {
  char *name = basename(path->text);
  name[-1] = '\0';
  return name;
}

static bool resolve_file(const char *name, struct path *file) {
  struct stat status;
  return realpath(name, file->text) && stat(file->text, &status) == 0 && S_ISREG(status.st_mode) &&
         access(file->text, R_OK) == 0;
}

static struct path find_own(const char *name) {
  struct path programs, library;
  if (!realpath("/proc/self/exe", programs.text)) err(STATUS_OWN_FAILURE, "/proc/self/exe");
  split_off_name(&programs);
  const struct path installed = path_join(path_join(programs.text, INSTALLED_LIBRARIES).text, name);
  const struct path built = path_join(path_join(programs.text, "../lib").text, name);
  if (!resolve_file(installed.text, &library) && !resolve_file(built.text, &library)) {
    errx(STATUS_OWN_FAILURE, "cannot read '%s'; --library names a library elsewhere",
         installed.text);
  }
  return library;
}

static bool runs_on_amd(void) {
  const char *backend = getenv("PARTCCL_BACKEND");
  if (backend && *backend && strcasecmp(backend, "auto") != 0) {
    return strcasecmp(backend, "hip") == 0;
  }
  // Beside an NVIDIA GPU, an AMD one is most often the CPU's graphics.
  return access("/dev/kfd", F_OK) == 0 && access("/dev/nvidiactl", F_OK) != 0;
}

struct path library_find(const char *which) {
  if (!which) which = runs_on_amd() ? "rccl" : "nccl";
  if (strcmp(which, "nccl") == 0) return find_own("libnccl.so.2");
  if (strcmp(which, "rccl") == 0) return find_own("librccl.so.1");
  struct path library;
  if (!resolve_file(which, &library)) {
    errx(STATUS_OWN_FAILURE, "--library takes nccl, rccl or a readable file, not '%s'", which);
  }
  return library;
}

bool library_can_preload(const struct path *library) {
  // The loader also expands $LIB and the like.
  return !strpbrk(library->text, PRELOAD_SEPARATORS "$");
}

struct path library_link(const struct path *library, const char *directory) {
  // The link is to its directory, as the library looks for its modules beside itself.
  struct path home = *library;
  const char *name = split_off_name(&home);
  const struct path link = path_join(directory, "lib");
  const struct path linked = path_join(link.text, name);
  if (!library_can_preload(&linked)) {
    errx(STATUS_OWN_FAILURE,
         "LD_PRELOAD cannot hold a space, colon or $, which both '%s' and its link '%s' have; "
         "move the library, or change TMPDIR",
         library->text, linked.text);
  }
  if (symlink(home.text, link.text) != 0) err(STATUS_OWN_FAILURE, "cannot create '%s'", link.text);
  return linked;
}

static bool is_rival(const char *entry) {
  const size_t stem = strlen("libnccl.so");
  const char *name = basename(entry);
  return strncmp(name, "libnccl.so", stem) == 0 || strncmp(name, "librccl.so", stem) == 0;
}

// The user's entries stay in front, where sanitizers and tracers have to be, but for another NCCL.
static void write_preloads(FILE *list, char *theirs, const char *ours) {
  const char *entry = strtok(theirs, PRELOAD_SEPARATORS);
  for (; entry && !is_rival(entry); entry = strtok(NULL, PRELOAD_SEPARATORS)) {
    fprintf(list, "%s:", entry);
  }
  fputs(ours, list);
  for (; entry; entry = strtok(NULL, PRELOAD_SEPARATORS)) fprintf(list, ":%s", entry);
}

void library_preload(const struct path *library) {
  const char *variable = getenv("LD_PRELOAD");
  char *theirs = strdup(variable ? variable : "");
  char *list = NULL;
  size_t length = 0;
  FILE *stream = open_memstream(&list, &length);
  if (!theirs || !stream) err(STATUS_OWN_FAILURE, "cannot set LD_PRELOAD");
  write_preloads(stream, theirs, library->text);
  fclose(stream);
  free(theirs);
  set_variable("LD_PRELOAD", list);
  free(list);
  // These open a library by its path, which no preload affects.
  set_variable("VLLM_NCCL_SO_PATH", library->text);
  set_variable("SGLANG_NCCL_SO_PATH", library->text);
}
