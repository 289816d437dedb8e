#include "boards.h"

#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "options.h"

enum { NAME_BYTES = 64 };

static bool is_shared_memory(const char *link) {
  char target[NAME_BYTES] = "";
  return readlink(link, target, sizeof target - 1) > 0 &&
         strcmp(target, "/memfd:partccl (deleted)") == 0;
}

// The process may reuse the number at any time, for a file that would notice being opened.
static int open_shared_memory(const char *link) {
  const int handle = is_shared_memory(link) ? open(link, O_PATH | O_CLOEXEC) : -1;
  if (handle < 0) return -1;
  char own_link[NAME_BYTES];
  snprintf(own_link, sizeof own_link, "/proc/self/fd/%d", handle);
  const int descriptor = is_shared_memory(own_link) ? open(own_link, O_RDONLY | O_CLOEXEC) : -1;
  close(handle);
  return descriptor;
}

// 0 unless it is one of the user's boards that has not been seen.
static int count_ranks(int descriptor, json_t *seen) {
  struct stat file;
  struct bulletin head;
  if (fstat(descriptor, &file) != 0 || file.st_uid != geteuid() ||
      pread(descriptor, &head, sizeof head, 0) != sizeof head || head.magic != BULLETIN_MAGIC ||
      head.rank_count > MAX_RANKS || (size_t)file.st_size < board_end((int)head.rank_count)) {
    return 0;
  }
  char key[NAME_BYTES];
  snprintf(key, sizeof key, "%ju", (uintmax_t)file.st_ino);
  if (json_object_get(seen, key)) return 0;
  json_object_set_new(seen, key, json_true());
  return (int)head.rank_count;
}

void boards_visit(void (*visit)(const struct found_board *found, void *context), void *context) {
  glob_t links;
  if (glob("/proc/[0-9]*/fd/*", 0, NULL, &links) != 0)
    errx(STATUS_FAILED, "cannot list the processes' descriptors in /proc");
  json_t *seen = json_object();
  for (size_t i = 0; i < links.gl_pathc; i++) {
    const int descriptor = open_shared_memory(links.gl_pathv[i]);
    if (descriptor < 0) continue;
    const int rank_count = count_ranks(descriptor, seen);
    if (rank_count > 0) {
      char *base = mmap(NULL, board_end(rank_count), PROT_READ, MAP_SHARED, descriptor, 0);
      if (base == MAP_FAILED) err(STATUS_FAILED, "cannot map %s", links.gl_pathv[i]);
      visit(&(struct found_board){(void *)base, (void *)(base + board_offset(rank_count)),
                                  descriptor},
            context);
      munmap(base, board_end(rank_count));
    }
    close(descriptor);
  }
  json_decref(seen);
  globfree(&links);
}
