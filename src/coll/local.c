// Work that involves no peer: all calls of a lone rank, and adding a bias.
#include "coll/arguments.h"
#include "coll/copies.h"
#include "coll/lanes.h"
#include "coll/launch.h"
#include "core/error.h"

enum { BLOCK_BYTES = 4 * BLOCK_THREADS * 16 };

static ncclResult_t combine(struct launch *launch, const struct task *task, const void *first,
                            const void *second) {
  struct kernel_launch kernel;
  arguments_begin(&kernel, task);
  struct plan *plan = &kernel.args.head.plan;
  kernel.kernel = KERNEL_COMBINE;
  // Its blocks wait for nobody, so they need not all be resident.
  const uint64_t useful = (plan->bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
  kernel.blocks = useful < (uint64_t)task->max_blocks ? (int)useful : task->max_blocks;
  plan->rank_count = second ? 2 : 1;
  plan->operation = second ? OPERATION_SUM : OPERATION_SCALED_SUM;
  kernel.args.combination = (struct combination){{.send = first,
                                                  .recv = task->recv,
                                                  .scalar = task->scalar,
                                                  .scalar_is_address = task->scalar_is_address},
                                                 second};
  kernel.used_bytes = offsetof(struct launch_args, combination) + sizeof(struct combination);
  launch->follows_kernel = false;
  return launch_kernel(launch, &kernel);
}

ncclResult_t queue_bias(struct launch *launch, const struct task *task) {
  return task->bias ? combine(launch, task, task->recv, task->bias) : ncclSuccess;
}

ncclResult_t queue_own_copies(const struct task *task) {
  const struct backend *backend = task->queue.device->backend;
  const struct message *receive = task->messages;
  for (const struct message *send = task->messages; send < task->messages + task->message_count;
       send++) {
    if (!send->sends || send->peer != task->seat->rank) continue;
    receive = lanes_next_own_receive(receive, send->peer);
    const struct copy copy = {receive->buffer, send->buffer, send->bytes};
    if (copy.bytes > 0 && copy.from != copy.to) {
      TRY(task->by_copies ? copies_queue_local(task->seat, &task->queue, copy)
                          : backend->copy(&task->queue, copy.to, copy.from, copy.bytes));
    }
    receive++;
  }
  return ncclSuccess;
}

ncclResult_t queue_alone(struct launch *launch) {
  const struct task *task = launch->tasks[0];
  const struct plan *plan = &task->schedule.plan;
  if (task->messages) return queue_own_copies(task);
  if (plan->operation == OPERATION_SCALED_SUM) {
    TRY(combine(launch, task, task->send, NULL));
  } else if (task->send != task->recv) {
    TRY(task->queue.device->backend->copy(&task->queue, task->recv, task->send, plan->bytes));
  }
  return queue_bias(launch, task);
}
