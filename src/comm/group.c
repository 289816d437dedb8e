#include "comm/group.h"

#include "comm/endings.h"
#include "comm/window_registration.h"
#include "core/error.h"
#include "core/fork.h"
#include "core/thread.h"

struct call_list {
  struct one_sided_call *first;
  struct one_sided_call *last;
};

struct group {
  int depth;
  ncclResult_t error;
  // Of its inits and endings.
  bool some_block;
  bool some_do_not_block;
  struct init *inits;
  struct joint_work *registrations;
  struct call_list sends;
  struct call_list waits;
  struct calls calls;
  struct joint_work *closing_work;
  struct ending *endings;
};

static _Thread_local struct group open_group;

IN_FORKED_CHILD(forget_group) {
  open_group = (struct group){.depth = open_group.depth};
}

void group_start(void) {
  open_group.depth++;
}

ncclResult_t group_note(ncclResult_t result) {
  if (result != ncclSuccess && open_group.depth > 0) keep_first_error(&open_group.error, result);
  return result;
}

ncclResult_t group_end_after(ncclResult_t result) {
  group_note(result);
  keep_first_error(&result, group_end());
  return result;
}

static ncclResult_t note_mode(bool blocks) {
  *(blocks ? &open_group.some_block : &open_group.some_do_not_block) = true;
  if (!open_group.some_block || !open_group.some_do_not_block) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "a group cannot mix blocking and non-blocking communicators");
}

ncclResult_t group_add_init(struct init *init) {
  group_start();
  init->next = open_group.inits;
  open_group.inits = init;
  return group_end_after(note_mode(init->blocks));
}

struct calls *group_calls(void) {
  return open_group.depth > 0 ? &open_group.calls : NULL;
}

ncclResult_t group_add_registration(struct ncclComm *comm, void *buffer, size_t bytes,
                                    ncclWindow_t *handle, ncclResult_t result) {
  group_start();
  group_note(result);
  keep_first_error(&result, group_note(registrations_append(&open_group.registrations, comm, buffer,
                                                            bytes, handle, result)));
  return group_end_after(result);
}

ncclResult_t group_add_one_sided(struct one_sided_call *call) {
  if (open_group.depth == 0) return one_sided_call_start(call);
  const ncclResult_t admission = group_note(calls_admit(&open_group.calls));
  if (admission != ncclSuccess) {
    one_sided_call_discard(call);
    return admission;
  }
  struct call_list *list = call->wait_count > 0 ? &open_group.waits : &open_group.sends;
  *(list->last ? &list->last->next : &list->first) = call;
  list->last = call;
  return ncclSuccess;
}

ncclResult_t group_add_closing_work(struct ncclComm *comm, const struct joint_steps *steps) {
  if (!rounds_append(&open_group.closing_work, comm, steps, sizeof(struct joint_work))) {
    return group_note(ncclSystemError);
  }
  group_start();
  return group_end();
}

ncclResult_t group_add_ending(struct ncclComm *comm, ncclResult_t (*end)(struct ncclComm *comm)) {
  // This must work when memory has run out.
  if (end == comm_destroy && open_group.depth == 0) return comm_destroy(comm);
  group_start();
  ncclResult_t result = end == comm_destroy ? ncclSuccess : note_mode(comm->blocks);
  keep_first_error(&result, endings_append(&open_group.endings, comm, end));
  return group_end_after(result);
}

static void *run_init(void *init) {
  init_run(init);
  return NULL;
}

// Each waits for its peers, which may be among the others, so all but the last get a thread.
static ncclResult_t run_inits(struct init *inits, ncclResult_t error) {
  struct init *first_without_thread = inits;
  for (struct init *init = inits; init; init = init->next) {
    if (error == ncclSuccess && init->next) {
      error = thread_start(&init->thread, "init", run_init, init);
      if (error == ncclSuccess) first_without_thread = init->next;
    } else if (error == ncclSuccess) {
      init_run(init);
    }
    if (error != ncclSuccess) init_cancel(init, error);
  }
  for (struct init *init = inits; init != first_without_thread; init = init->next) {
    pthread_join(init->thread, NULL);
  }
  while (inits) {
    struct init *next = inits->next;
    keep_first_error(&error, init_end(inits));
    inits = next;
  }
  return error;
}

static ncclResult_t start_inits(struct init *inits) {
  ncclResult_t error = ncclSuccess;
  while (inits) {
    struct init *init = inits;
    inits = init->next;
    keep_first_error(&error, init_start_in_background(init));
  }
  return error;
}

// One call's failure does not keep the others' peers waiting.
static ncclResult_t run_one_sided(struct one_sided_call *calls, ncclResult_t error) {
  const bool cancelled = error != ncclSuccess;
  while (calls) {
    struct one_sided_call *call = calls;
    calls = call->next;
    if (cancelled) {
      if (error == ncclSystemError) crew_withdraw(call->comm->seat, error);
      one_sided_call_discard(call);
    } else {
      keep_first_error(&error, one_sided_call_start(call));
    }
  }
  return error;
}

// Puts and signals wait for nobody, and so go first. Waits go last, as they may be for any of them,
// and not at all if one did not start.
static ncclResult_t run_calls(const struct group *group, ncclResult_t error) {
  for (const struct one_sided_call *call = group->sends.first; call && error == ncclSuccess;
       call = call->next)
    error = calls_check_not_aborted(call->comm);
  ncclResult_t result = run_one_sided(group->sends.first, error);
  keep_first_error(&result, calls_run(&group->calls, error));
  keep_first_error(&result, run_one_sided(group->waits.first, result));
  return result;
}

ncclResult_t group_end(void) {
  if (open_group.depth == 0) {
    return FAIL(ncclInvalidUsage, "ncclGroupEnd was called without ncclGroupStart");
  }
  if (--open_group.depth > 0) return ncclSuccess;
  struct group group = open_group;
  open_group = (struct group){0};

  const bool in_background = group.some_do_not_block && group.error == ncclSuccess;
  ncclResult_t result =
      in_background ? start_inits(group.inits) : run_inits(group.inits, group.error);
  result = rounds_run(group.registrations, result);
  result = run_calls(&group, result);
  result = rounds_run(group.closing_work, result);
  keep_first_error(&result, endings_run(group.endings));
  return result == ncclSuccess && in_background ? ncclInProgress : result;
}

ncclResult_t group_simulate(float *microseconds) {
  if (open_group.depth == 1) {
    *microseconds = calls_simulate(&open_group.calls);
    // Any result but success discards them.
    run_one_sided(open_group.sends.first, ncclInProgress);
    run_one_sided(open_group.waits.first, ncclInProgress);
    open_group.sends = open_group.waits = (struct call_list){0};
  }
  return group_end();
}
