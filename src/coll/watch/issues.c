#include "coll/watch/issues.h"

// Only this thread writes, so there is no need for a locked addition.
#define COUNT(word) BULLETIN_WRITE(word, BULLETIN_READ(word) + 1)

static void log_capture(struct issue_log *log, const struct task *task) {
  const unsigned work = (task->messages ? CAPTURED_MESSAGES : CAPTURED_COLLECTIVES) |
                        (task->seat->options.orders_replays ? 0 : CAPTURED_UNORDERED);
  BULLETIN_WRITE(log->captured, BULLETIN_READ(log->captured) | work);
}

static void log_grouping(struct issue_log *log, const struct message *message) {
  uint64_t *word = &log->grouped[message->sends].words[message->peer / 64];
  BULLETIN_WRITE(*word, BULLETIN_READ(*word) | UINT64_C(1) << (message->peer % 64));
}

static void log_messages(struct bulletin_rank *own, const struct task *task, unsigned manner) {
  for (int i = 0; i < task->message_count; i++) {
    const struct message *message = &task->messages[i];
    bulletin_log_call(&own->log, signature_of_message(message->bytes, message->sends),
                      message->peer, manner | (i > 0 ? CALL_JOINS_PREVIOUS : 0));
    if (task->message_count > 1) log_grouping(&own->log, message);
    if (manner == 0) COUNT(own->messages[message->peer][message->sends]);
  }
}

void issues_log(const struct task *task) {
  struct bulletin_rank *own = &task->seat->crew->transport.board.bulletin->ranks[task->seat->rank];
  const unsigned manner =
      (task->queue.capture != 0 ? CALL_IS_CAPTURED : 0) | (task->by_copies ? CALL_IS_BY_COPIES : 0);
  if (task->queue.capture != 0) log_capture(&own->log, task);
  if (task->messages) {
    log_messages(own, task, manner);
    return;
  }
  for (int left = task->length; left > 0; left--, task = task->next_fused) {
    bulletin_log_call(&own->log, task->schedule.plan.signature, 0, manner);
    if (manner == 0) COUNT(own->log.collectives);
  }
}
