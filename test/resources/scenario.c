#include "scenario.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define TRY(call)                           \
  do {                                      \
    const ncclResult_t tried = (call);      \
    if (tried != ncclSuccess) return tried; \
  } while (0)
#define ON_CLIENT(call) ((call) ? (void)0 : give_up(__FILE_NAME__, __LINE__, #call, client_error()))

enum { SMALL = 16, GROUPED_CALLS = 6, RANK_STRIDE = 1000, PERIOD = 997 };

// What an element of the output should be.
enum content { NOTHING, SUM, FROM_LEFT, GATHERED };

const struct client *client;
static size_t large;  // elements of each half of a buffer, a multiple of every rank count

static int *input_of(const struct rank *rank) {
  return rank->plain.data;
}

static int *output_of(const struct rank *rank) {
  return input_of(rank) + large;
}

static int right_of(int rank) {
  return (rank + 1) % job->rank_count;
}

static int left_of(int rank) {
  return (rank + job->rank_count - 1) % job->rank_count;
}

static ncclResult_t make_id(struct rank *rank) {
  return rank->number == 0 ? ncclGetUniqueId(&job->id) : ncclSuccess;
}

static ncclResult_t init(struct rank *rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = rank->blocks;
  return ncclCommInitRankConfig(&rank->comm, job->rank_count, job->id, rank->number, &config);
}

static ncclResult_t sum(const struct rank *rank, int *input, size_t count) {
  return ncclAllReduce(input, input + large, count, ncclInt32, ncclSum, rank->comm, rank->stream);
}

static ncclResult_t sum_few(struct rank *rank) {
  return sum(rank, input_of(rank), SMALL);
}

static ncclResult_t sum_many(struct rank *rank) {
  return sum(rank, input_of(rank), large);
}

static ncclResult_t sum_directly(struct rank *rank) {
  return sum(rank, rank->allocated, large);
}

static ncclResult_t in_group(struct rank *rank, ncclResult_t (*calls)(struct rank *)) {
  MUST(ncclGroupStart());
  const ncclResult_t result = calls(rank);
  const ncclResult_t end = ncclGroupEnd();
  return result != ncclSuccess ? result : end;
}

static ncclResult_t post_sums(struct rank *rank) {
  for (size_t i = 0; i < GROUPED_CALLS; i++) TRY(sum(rank, input_of(rank) + (i * SMALL), SMALL));
  return ncclSuccess;
}

static ncclResult_t sum_in_group(struct rank *rank) {
  return in_group(rank, post_sums);
}

// More messages than the library keeps on its stack, and a large one.
static ncclResult_t post_messages(struct rank *rank) {
  enum { MESSAGES = 18 };
  for (size_t i = 0; i < MESSAGES; i++) {
    const size_t count = i + 1 < MESSAGES ? 1 : large - i;
    TRY(ncclSend(input_of(rank) + i, count, ncclInt32, right_of(rank->number), rank->comm,
                 rank->stream));
    TRY(ncclRecv(output_of(rank) + i, count, ncclInt32, left_of(rank->number), rank->comm,
                 rank->stream));
  }
  return ncclSuccess;
}

static ncclResult_t pass_messages(struct rank *rank) {
  return in_group(rank, post_messages);
}

static ncclResult_t allocate(struct rank *rank) {
  const int one = 1;
  ncclRedOp_t op = ncclSum;
  TRY(ncclRedOpCreatePreMulSum(&op, (void *)&one, ncclInt32, ncclScalarHostImmediate, rank->comm));
  return ncclMemAlloc((void **)&rank->allocated, 2 * large * sizeof(int));
}

static ncclResult_t register_buffers(struct rank *rank) {
  void *none = NULL;
  TRY(ncclCommRegister(rank->comm, rank->allocated, 2 * large * sizeof(int), &none));
  return ncclCommRegister(rank->comm, rank->plain.data, rank->plain.bytes, &rank->registration);
}

static ncclResult_t register_window(struct rank *rank) {
  return ncclCommWindowRegister(rank->comm, rank->allocated, 2 * large * sizeof(int), &rank->window,
                                0);
}

static ncclResult_t post_put(struct rank *rank) {
  TRY(ncclPutSignal(rank->allocated, large, ncclInt32, right_of(rank->number), rank->window,
                    large * sizeof(int), 0, 0, 0, rank->comm, rank->stream));
  return ncclWaitSignal(1, &(ncclWaitSignalDesc_t){1, left_of(rank->number), 0, 0}, rank->comm,
                        rank->stream);
}

static ncclResult_t put(struct rank *rank) {
  return in_group(rank, post_put);
}

static ncclResult_t split(struct rank *rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = rank->blocks;
  config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
  return ncclCommSplit(rank->comm, 0, rank->number, &rank->child, &config);
}

static ncclResult_t gather_by_engines(struct rank *rank) {
  return ncclAllGather(input_of(rank), output_of(rank), large / job->rank_count, ncclInt32,
                       rank->child, rank->stream);
}

static ncclResult_t suspend(struct rank *rank) {
  return ncclCommSuspend(rank->comm, NCCL_SUSPEND_MEM);
}

static ncclResult_t resume(struct rank *rank) {
  return ncclCommResume(rank->comm);
}

static ncclResult_t finalize(struct rank *rank) {
  TRY(ncclCommDeregister(rank->comm, rank->registration));
  TRY(ncclCommWindowDeregister(rank->comm, rank->window));
  return ncclCommFinalize(rank->comm);
}

static const struct description {
  const char *name;
  ncclResult_t (*call)(struct rank *rank);
  size_t count;  // 0 for `large`
  enum content content;
  bool is_joint;
  bool uses_allocation;
} steps[STEPS] = {
    [STEP_ID] = {"the unique id", .call = make_id},
    [STEP_INIT] = {"init", .call = init, .is_joint = true},
    [STEP_SMALL] = {"a small sum", .call = sum_few, .count = SMALL, .content = SUM,
                    .is_joint = true},
    [STEP_LARGE] = {"a large sum", .call = sum_many, .content = SUM, .is_joint = true},
    [STEP_GROUP] = {"a group", .call = sum_in_group, .count = (size_t)GROUPED_CALLS * SMALL,
                    .content = SUM, .is_joint = true},
    [STEP_MESSAGES] = {"messages", .call = pass_messages, .content = FROM_LEFT},
    [STEP_ALLOCATE] = {"ncclMemAlloc", .call = allocate},
    [STEP_DIRECT] = {"a direct sum", .call = sum_directly, .content = SUM, .is_joint = true,
                     .uses_allocation = true},
    [STEP_REGISTER] = {"registering", .call = register_buffers},
    [STEP_WINDOW] = {"a window", .call = register_window, .is_joint = true},
    [STEP_PUT] = {"a put", .call = put, .content = FROM_LEFT, .uses_allocation = true},
    [STEP_SPLIT] = {"a split", .call = split, .is_joint = true},
    [STEP_BY_ENGINES] = {"a gather by engines", .call = gather_by_engines, .content = GATHERED},
    [STEP_SUSPEND] = {"suspending", .call = suspend, .is_joint = true},
    [STEP_RESUME] = {"resuming", .call = resume, .is_joint = true},
    [STEP_RESUMED] = {"a sum after resuming", .call = sum_many, .content = SUM, .is_joint = true},
    [STEP_FINALIZE] = {"finalizing", .call = finalize},
};

const char *step_name(enum step step) {
  return steps[step].name;
}

bool step_is_joint(enum step step) {
  return steps[step].is_joint;
}

ncclResult_t step_call(struct rank *rank, enum step step) {
  return steps[step].call(rank);
}

static void open_client(void) {
  client = client_open();
  ON_CLIENT(client);
  large = client->kind == CLIENT_CPU ? 96 << 10 : 960 << 10;
}

void driver_open(struct driver *driver, int number, bool blocks) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_client);
  ON_CLIENT(client->device_select(0));
  *driver = (struct driver){number, job->layout.ranks_each, .staging = calloc(large, sizeof(int))};
  CHECK(driver->staging);
  for (int i = 0; i < driver->rank_count; i++) {
    struct rank *rank = &driver->ranks[i];
    *rank = (struct rank){.number = (number * driver->rank_count) + i, .blocks = blocks};
    ON_CLIENT(client->stream_create(&rank->stream));
    ON_CLIENT(
        client->allocate(CLIENT_MEMORY_PLAIN, 2 * large * sizeof(int), rank->stream, &rank->plain));
  }
}

static int input_at(const struct driver *driver, int rank, size_t index) {
  return driver->salt + (rank * RANK_STRIDE) + (int)(index % PERIOD);
}

static int output_at(const struct driver *driver, enum content content, int rank, size_t index) {
  const size_t slice = large / job->rank_count;
  if (content == GATHERED) return input_at(driver, (int)(index / slice), index % slice);
  if (content == FROM_LEFT) return input_at(driver, left_of(rank), index);
  int total = 0;
  for (int peer = 0; peer < job->rank_count; peer++) total += input_at(driver, peer, index);
  return total;
}

static void copy(void *to, const void *from, size_t count, const struct rank *rank) {
  ON_CLIENT(client->copy(to, from, count * sizeof(int), rank->stream));
  ON_CLIENT(client->stream_synchronize(rank->stream));
}

static int *buffer_for(const struct description *step, const struct rank *rank) {
  return step->uses_allocation ? rank->allocated : input_of(rank);
}

static size_t count_of(const struct description *step) {
  return step->count > 0 ? step->count : large;
}

// The salt differs for each step, so no earlier output passes for this one's.
static void fill(const struct driver *driver, const struct description *step,
                 const struct rank *rank) {
  for (size_t i = 0; i < count_of(step); i++)
    driver->staging[i] = input_at(driver, rank->number, i);
  copy(buffer_for(step, rank), driver->staging, count_of(step), rank);
}

static void check(const struct driver *driver, const struct description *step,
                  const struct rank *rank) {
  copy(driver->staging, buffer_for(step, rank) + large, count_of(step), rank);
  for (size_t i = 0; i < count_of(step); i++) {
    if (driver->staging[i] == output_at(driver, step->content, rank->number, i)) continue;
    complain("%s: %s gave rank %d a wrong element %zu", driver->occasion, step->name, rank->number,
             i);
    return;
  }
}

static ncclResult_t settle(ncclComm_t comm) {
  ncclResult_t state = ncclSuccess;
  while (comm && ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == ncclInProgress)
    pause_for(MILLISECOND / 4);
  return state;
}

static void note(ncclResult_t *first, ncclResult_t result) {
  if (*first == ncclSuccess && result != ncclInProgress) *first = result;
}

static ncclResult_t call_for_all(struct driver *driver, const struct description *step) {
  const bool groups = driver->rank_count > 1;
  ncclResult_t result = ncclSuccess;
  if (groups) MUST(ncclGroupStart());
  for (int i = 0; i < driver->rank_count; i++) note(&result, step->call(&driver->ranks[i]));
  if (groups) note(&result, ncclGroupEnd());
  for (int i = 0; i < driver->rank_count; i++) {
    const struct rank *rank = &driver->ranks[i];
    ON_CLIENT(client->stream_synchronize(rank->stream));
    note(&result, settle(rank->comm));
    note(&result, settle(rank->child));
  }
  return result;
}

ncclResult_t step_try(struct driver *driver, enum step step) {
  const struct description *description = &steps[step];
  const bool moves_data = description->content != NOTHING;
  snprintf(job->doing[driver->number], TEXT_BYTES, "%s: %s", driver->occasion, description->name);
  driver->salt++;
  for (int i = 0; moves_data && i < driver->rank_count; i++)
    fill(driver, description, &driver->ranks[i]);
  TRY(call_for_all(driver, description));
  for (int i = 0; moves_data && i < driver->rank_count; i++)
    check(driver, description, &driver->ranks[i]);
  return ncclSuccess;
}

bool step_take(struct driver *driver, enum step step) {
  const ncclResult_t result = step_try(driver, step);
  struct outcome *outcome = &job->outcomes[driver->number];
  outcome->result = result;
  snprintf(outcome->text, TEXT_BYTES, "%s", ncclGetLastError(NULL));
  snprintf(job->doing[driver->number], TEXT_BYTES, "%s: done with %s: %d, %.150s", driver->occasion,
           step_name(step), result, ncclGetLastError(NULL));
  return sum_over_drivers(driver->number, result != ncclSuccess) == 0;
}

void scenario_run(struct driver *driver, enum step end) {
  for (enum step step = 0; step < end; step++) {
    if (step_take(driver, step)) continue;
    const struct outcome *own = &job->outcomes[driver->number];
    give_up(__FILE_NAME__, __LINE__, step_name(step),
            own->result != ncclSuccess ? own->text : "failed elsewhere");
  }
}

void scenario_end(struct driver *driver, bool aborts) {
  snprintf(job->doing[driver->number], TEXT_BYTES, "%s: the end", driver->occasion);
  ncclResult_t (*const end)(ncclComm_t) = aborts ? ncclCommAbort : ncclCommDestroy;
  for (int i = 0; i < driver->rank_count; i++) {
    struct rank *rank = &driver->ranks[i];
    MUST(end(rank->child));
    MUST(end(rank->comm));
    MUST(ncclMemFree(rank->allocated));
    *rank = (struct rank){rank->number, rank->blocks, rank->stream, .plain = rank->plain};
  }
}
