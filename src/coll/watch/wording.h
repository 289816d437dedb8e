// Puts a scene into words, for the log and for partccl-info.
#ifndef PARTCCL_COLL_WATCH_WORDING_H
#define PARTCCL_COLL_WATCH_WORDING_H

#include "coll/watch/deadlock.h"
#include "core/text.h"

// "rank 3", or "ranks 0-2, 5". A long list ends with a count of the rest.
void word_ranks(const struct rank_set *ranks, struct text *text);
// For a rank that waits: "in #17 AllReduce(...)", "in Recv(...) from rank 1", "while ...".
void word_wait(const struct scene *scene, int rank, struct text *text);
// False if it has made no call.
bool word_latest_call(const struct scene *scene, int rank, struct text *text);
// What a rank is doing. Ranks that do the same get the same words.
void word_state(const struct scene *scene, int rank, struct text *text);

// Which call has waited how long, who has not arrived, and what the first of those is doing.
void word_stall(const struct scene *scene, int rank, struct text *text);
void word_deadlock(const struct scene *scene, const struct cycle *cycle, struct text *text);

// These write warnings: a line for each state that ranks are in, those of `first` before others.
void warn_of_states(const struct scene *scene, const struct rank_set *first);
// The recent calls of a rank, and of a culprit unless that is the same or -1.
void warn_of_recent_calls(const struct scene *scene, int rank, int culprit);

#endif
