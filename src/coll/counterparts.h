// Which of its siblings' calls a task cannot end without. The caller holds the crew's mutex.
#ifndef PARTCCL_COLL_COUNTERPARTS_H
#define PARTCCL_COLL_COUNTERPARTS_H

#include "coll/task.h"

// Call this before the others.
void counterparts_note_arrival(const struct task *task);
// Whether the sibling has neither launched nor brought all that the task needs of it.
bool counterpart_is_missing(const struct task *task, const struct seat *sibling);
// Whether the sibling has launched what cannot end without the task.
bool counterpart_is_ahead(const struct task *task, const struct seat *sibling);
// The waiting tasks that are to be launched with this one, itself included.
int counterparts_gather(const struct task *task, struct task **present);
// Sets `keeps_to_its_stream` for tasks of messages that are launched together, and puts those last.
void counterparts_set_apart(struct task **tasks, int count, bool lacks_queues);
void counterparts_note_launch(const struct task *task);

#endif
