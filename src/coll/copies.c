// Gives each job a lane, which is some job's stream, and feeds the lanes in batches.
#include "coll/copies.h"

#include <stdlib.h>

#include "coll/copies_plan.h"
#include "coll/copies_watch.h"
#include "core/error.h"

struct call {
  const struct copy_job *jobs;
  int job_count;
  struct crew *crew;
  int lane_of_job[MAX_RANKS];

  // The batch that is being filled, which has flags or copies.
  int lane;
  int flag_count;
  int copy_count;
  struct flag_operation flags[MAX_FLAGS_PER_LAUNCH];
  struct copy copies[MAX_COPIES_PER_BATCH];

  size_t end_count;
  struct message_end *ends;
};

static struct shared_board *board_of(const struct call *call) {
  return &call->crew->transport.board;
}

bool copies_need_stage(const struct crew *crew) {
  const struct site *site = &crew->transport.site;
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].first_on_device != 0) return true;
  }
  return crew->transport.board.inbox_bytes == 0;
}

// A rank's calls follow each other, so its own inbox needs no flags.
ncclResult_t copies_queue_local(const struct seat *seat, const struct queue *queue,
                                struct copy copy) {
  const struct backend *backend = queue->device->backend;
  struct shared_board *board = &seat->crew->transport.board;
  const size_t most = board->inbox_bytes;
  if (most == 0) return backend->copy_by_engines(queue, &copy, 1);
  TRY(board_open_channels(board, watch_channels));
  char *inbox =
      host_inbox_between(board->inboxes, most, board->site->rank_count, seat->rank, seat->rank);
  for (size_t offset = 0; offset < copy.bytes; offset += most) {
    const size_t bytes = copy.bytes - offset < most ? copy.bytes - offset : most;
    TRY(backend->copy(queue, inbox, (const char *)copy.from + offset, bytes));
    TRY(backend->copy(queue, (char *)copy.to + offset, inbox, bytes));
  }
  return ncclSuccess;
}

static bool has_all_ranks_of_its_device(const struct call *call, int lane) {
  int missing = 0;
  for (int rank = 0; rank < call->crew->shape.rank_count; rank++) {
    missing += call->crew->transport.site.ranks[rank].device == call->jobs[lane].queue->device;
  }
  for (int job = 0; job < call->job_count; job++) missing -= call->lane_of_job[job] == lane;
  return missing == 0;
}

static ncclResult_t make_copies(const struct call *call, int count) {
  const struct queue *queue = call->jobs[call->lane].queue;
  const struct backend *backend = queue->device->backend;
  if (!backend->engines_keep_order || has_all_ranks_of_its_device(call, call->lane)) {
    return backend->copy_by_engines(queue, call->copies, count);
  }
  // An engine could get a sibling's copy out of an inbox ahead of the copy into it.
  for (const struct copy *copy = call->copies; copy < call->copies + count; copy++) {
    TRY(backend->copy(queue, copy->to, copy->from, copy->bytes));
  }
  return ncclSuccess;
}

static ncclResult_t flush(struct call *call) {
  const struct queue *queue = call->jobs[call->lane].queue;
  const int flag_count = call->flag_count;
  const int copy_count = call->copy_count;
  call->flag_count = call->copy_count = 0;
  // After a failure no wait holds, and a copy would write into an inbox that is in use.
  if (board_has_failed(board_of(call))) return ncclSuccess;
  if (flag_count > 0) return queue->device->backend->operate_flags(queue, call->flags, flag_count);
  return copy_count > 0 ? make_copies(call, copy_count) : ncclSuccess;
}

static ncclResult_t take_flag(void *context, int lane, struct flag_operation operation) {
  struct call *call = context;
  if (lane != call->lane || call->copy_count > 0 || call->flag_count == MAX_FLAGS_PER_LAUNCH) {
    TRY(flush(call));
  }
  call->lane = lane;
  call->flags[call->flag_count++] = operation;
  return ncclSuccess;
}

static ncclResult_t take_copy(void *context, int lane, struct copy copy) {
  struct call *call = context;
  if (lane != call->lane || call->flag_count > 0 || call->copy_count == MAX_COPIES_PER_BATCH) {
    TRY(flush(call));
  }
  call->lane = lane;
  call->copies[call->copy_count++] = copy;
  return ncclSuccess;
}

static ncclResult_t take_host_copy(void *context, int lane, struct copy copy) {
  struct call *call = context;
  TRY(flush(call));
  if (board_has_failed(board_of(call))) return ncclSuccess;
  const struct queue *queue = call->jobs[lane].queue;
  return queue->device->backend->copy(queue, copy.to, copy.from, copy.bytes);
}

static int64_t *unmatched(const struct call *call, const struct copy_job *job, int source,
                          int destination) {
  return &board_channel(board_of(call), source, destination)->unmatched[job->queue->capture != 0];
}

static void count_unmatched(const struct call *call, const struct copy_job *job) {
  const int rank = job->seat->rank;
  for (const struct message *message = job->messages; message < job->messages + job->count;
       message++) {
    if (!call->crew->seats[message->peer]) continue;
    if (message->sends) {
      __atomic_fetch_add(unmatched(call, job, rank, message->peer), 1, __ATOMIC_RELAXED);
    } else {
      __atomic_fetch_sub(unmatched(call, job, message->peer, rank), 1, __ATOMIC_RELAXED);
    }
  }
}

// Whether they are in one graph or in none, and each message issued among them has both its ends.
static bool jobs_are_level(const struct call *call) {
  const struct copy_job *end = call->jobs + call->job_count;
  for (const struct copy_job *a = call->jobs; a < end; a++) {
    if (a->queue->capture != call->jobs->queue->capture) return false;
    for (const struct copy_job *b = call->jobs; b < end; b++) {
      if (__atomic_load_n(unmatched(call, a, a->seat->rank, b->seat->rank), __ATOMIC_RELAXED) !=
          0) {
        return false;
      }
    }
  }
  return true;
}

// Level jobs of one device share a lane, which needs no flags between its ranks. Nor can a graph
// run its branches in an order in which one's wait holds up another.
static void assign_lanes(struct call *call) {
  const bool were_level = jobs_are_level(call);
  for (int job = 0; job < call->job_count; job++) count_unmatched(call, &call->jobs[job]);
  const bool are_joint = were_level && jobs_are_level(call);
  for (int index = 0; index < call->job_count; index++) {
    const struct copy_job *job = &call->jobs[index];
    int lane = are_joint ? 0 : index;
    while (call->jobs[lane].queue->device != job->queue->device) lane++;
    call->lane_of_job[index] = lane;
    plan_ends(job->seat->rank, lane, job->collective, job->messages, job->count,
              call->ends + call->end_count);
    call->end_count += job->count;
  }
}

static ncclResult_t link_jobs(const struct call *call, int leader, int follower) {
  const struct copy_job *first = &call->jobs[leader];
  if (!first->queue->device->backend->streams) return ncclSuccess;
  return order_link(&first->seat->order, first->queue, call->jobs[follower].queue);
}

// Whether this end and the next are a message that needs no flags.
static bool goes_direct(const struct call *call, const struct message_end *send) {
  const struct message_end *receive = send + 1;
  return receive < call->ends + call->end_count && send->message.sends && !receive->message.sends &&
         receive->rank == send->message.peer && receive->message.peer == send->rank &&
         receive->turn == send->turn && receive->lane == send->lane;
}

static ncclResult_t take_direct_copy(struct call *call, const struct message_end *send) {
  const struct message from = send[0].message;
  const struct message to = send[1].message;
  if (from.bytes != to.bytes && !board_has_failed(board_of(call))) {
    board_mark_mismatch(board_of(call), send->rank, signature_of_message(from.bytes, true),
                        from.peer, signature_of_message(to.bytes, false));
  }
  if (board_has_failed(board_of(call)) || to.bytes == 0) return ncclSuccess;
  const struct copy copy = {to.buffer, from.buffer, to.bytes};
  if (board_of(call)->inbox_bytes == 0) return take_copy(call, send->lane, copy);
  const struct copy_job *owner = &call->jobs[send->lane];
  return copies_queue_local(owner->seat, owner->queue, copy);
}

// Leaves the other messages' ends.
static ncclResult_t copy_directly(struct call *call) {
  plan_sort_by_message(call->ends, call->end_count);
  size_t left = 0;
  for (const struct message_end *end = call->ends; end < call->ends + call->end_count; end++) {
    if (goes_direct(call, end)) {
      TRY(take_direct_copy(call, end++));
    } else {
      call->ends[left++] = *end;
    }
  }
  call->end_count = left;
  return ncclSuccess;
}

// No kernel notes a replay, so each rank's first message that may wait leaves a mark for the watch.
static void assign_marks(struct call *call) {
  const struct shared_board *board = board_of(call);
  for (const struct copy_job *job = call->jobs; job < call->jobs + call->job_count; job++) {
    const int rank = job->seat->rank;
    struct message_end *end = call->ends;
    if (job->queue->capture == 0) continue;
    while (end < call->ends + call->end_count && end->rank != rank) end++;
    if (end == call->ends + call->end_count) continue;
    const uint32_t number =
        __atomic_fetch_add(&board_channel(board, rank, rank)->captured_calls, 1, __ATOMIC_RELAXED);
    end->mark = BOARD_REPLAY_MARKS(board->on_device, board->site->rank_count, rank) +
                (number % RECENT_CALLS);
  }
}

static ncclResult_t pass_through_inboxes(struct call *call) {
  struct mapped_transport *transport = &call->crew->transport;
  TRY(board_open_channels(&transport->board, watch_channels));
  assign_marks(call);
  int gpu_of_rank[MAX_RANKS];
  for (int rank = 0; rank < transport->site.rank_count; rank++) {
    gpu_of_rank[rank] = transport->site.ranks[rank].first_on_device;
  }
  const struct inboxes inboxes = {
      transport->board.channels_on_device, transport->stage.base,
      transport->site.stage_bytes,         call->crew->scratch.inbox_bytes,
      transport->site.rank_count,          transport->board.inboxes,
      transport->board.inbox_bytes,        gpu_of_rank};
  const struct copy_sink sink = {call, take_flag, take_copy, take_host_copy};
  return plan_passage(&inboxes, call->ends, call->end_count, &sink);
}

static ncclResult_t run(struct call *call) {
  assign_lanes(call);
  for (int job = 0; job < call->job_count; job++) TRY(link_jobs(call, job, call->lane_of_job[job]));
  TRY(copy_directly(call));
  if (call->end_count > 0) TRY(pass_through_inboxes(call));
  TRY(flush(call));
  for (int job = 0; job < call->job_count; job++) {
    TRY(link_jobs(call, call->lane_of_job[job], job));
    if (board_has_failed(board_of(call))) call->jobs[job].seat->was_refused = true;
  }
  return ncclSuccess;
}

ncclResult_t copies_queue(const struct copy_job *jobs, int job_count) {
  size_t end_count = 0;
  for (int job = 0; job < job_count; job++) end_count += jobs[job].count;
  struct message_end few[USUAL_MESSAGE_ENDS];
  struct message_end *many =
      end_count > USUAL_MESSAGE_ENDS ? calloc(end_count, sizeof *many) : NULL;
  if (end_count > USUAL_MESSAGE_ENDS && !many) return FAIL_NO_MEMORY();
  struct call call = {jobs, job_count, jobs->seat->crew, .ends = many ? many : few};
  const ncclResult_t result = run(&call);
  free(many);
  return result;
}
