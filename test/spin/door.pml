// One call in the users' own buffers, in which rank 0 aborts at any moment: kernels/door.h, as
// direct.h uses it, and as messages.h and lane.h do. Every block starts at any time, and a rank
// reuses its buffers as soon as its last has ended. Nobody may touch them then.
#include "common.pml"

#ifndef RANKS
#define RANKS 2
#endif
#ifndef BLOCKS
#define BLOCKS 2
#endif
// Whether the doors are shut one by one, or in one step.
#ifndef ONE_BY_ONE
#define ONE_BY_ONE 1
#endif
// The ranks whose buffers count. The others give up without taking theirs back.
#ifndef OWNERS
#define OWNERS RANKS
#endif
#define ALL_RANKS (BIT(RANKS) - 1)

#define FOR_EACH_MUTATION(X) \
  X(door_stays_open) X(visits_are_not_awaited) X(looks_before_counting) X(keeps_own_visit)
FOR_EACH_MUTATION(DECLARE_MUTATION)

bool is_message;
bool begins_early;  // as a GPU's visits do
bool failed;        // on the board

// These have a bit for each rank.
byte offered;          // its header or notice is out
byte arrived[BLOCKS];  // at a block's meeting. In a message, the first has the ends that are done
byte shut, has_taken_back;

byte visits[RANKS], finished_blocks[RANKS], ended_blocks[RANKS];

mtype = { START, HEAR, COUNT, TOUCH, MEET, SHUT, AWAIT_VISITS, DONE }

// Rank 0's abort shows only in that its waits can end.
#define MAY_GIVE_UP (failed || rank == 0)
#define MAY_PASS (visits[door] == 0 || visits_are_not_awaited)
#define IS_SET(bits) (((bits) & BIT(rank)) != 0)
#define SET(bits) bits = bits | BIT(rank)

hidden byte peer;

inline count_visit() {
  visits[rank]++;
  is_visiting = true
}

inline begin_visit() {
  may_visit = !IS_SET(shut);
  WHEN(begins_early || !looks_before_counting) count_visit() END
}

inline end_visit() {
  visits[rank] = visits[rank] - is_visiting;
  is_visiting = false;
  may_visit = false
}

inline end_block() {
  end_visit();
  ended_blocks[rank]++;
  door = 0;
  phase = DONE
}

// A block that is shut out misses the meeting, and so gives up there.
inline visit() {
  phase = MEET;
  WHEN(may_visit)
    for (peer : 0 .. OWNERS - 1) { EXPECT(ended_blocks[peer] == BLOCKS, false) };
    finished_blocks[rank] = finished_blocks[rank] + is_message;
    if
    :: !is_message -> SET(arrived[block])
    // The last block speaks for its end, and only that one waits for the other.
    :: finished_blocks[rank] == BLOCKS -> SET(arrived[0])
    :: else -> end_block()
    fi
  END;
  // A GPU's block visits for as long as it takes part in an exchange.
  WHEN(!(is_message && begins_early)) end_visit() END
}

inline shut_next_door() {
  door = (ONE_BY_ONE -> door + 1 : RANKS);
  WHEN(!door_stays_open) shut = shut | (BIT(door) - 1) END;
  phase = SHUT;
  WHEN(door == RANKS) door = 0; phase = AWAIT_VISITS END
}

inline give_up() {
  failed = true;
  WHEN(!keeps_own_visit) end_visit() END;
  if
  :: IS_SET(has_taken_back) || rank >= OWNERS -> end_block()
  :: else -> shut_next_door()
  fi
}

proctype run_block(byte rank, block) {
  mtype phase = START;
  bool may_visit, is_visiting;
  byte door;
end_when_done:
  do
  :: d_step {
       phase == START;
       phase = HEAR;
       WHEN(begins_early) begin_visit() END;
       if
       :: is_message && begins_early && !may_visit -> give_up()
       :: else -> WHEN(block == 0) SET(offered) END
       fi
     }
  :: d_step { phase == HEAR && offered == ALL_RANKS && begins_early; visit() }
  :: d_step {
       phase == HEAR && offered == ALL_RANKS && !begins_early;
       begin_visit();
       phase = (is_visiting -> TOUCH : COUNT)
     }
  :: d_step { phase == COUNT; count_visit(); phase = TOUCH }
  :: d_step { phase == TOUCH; visit() }
  :: d_step { phase == MEET && arrived[(is_message -> 0 : block)] == ALL_RANKS; end_block() }
  :: d_step { (phase == HEAR || phase == MEET) && MAY_GIVE_UP; give_up() }
  :: d_step { phase == SHUT; shut_next_door() }
  :: d_step {
       phase == AWAIT_VISITS && MAY_PASS;
       door++;
       WHEN(door == RANKS) SET(has_taken_back); end_block() END
     }
  od
}

#define HAS_ENDED(rank) (ended_blocks[(rank) % RANKS] == BLOCKS)

init {
  atomic {
    FOR_EACH_MUTATION(READ_MUTATION)
    if
    :: skip
    :: begins_early = true
    fi;
    if
    :: skip
    :: RANKS == 2 -> is_message = true
    fi;
    for (peer : 0 .. RANKS * BLOCKS - 1) { run run_block(peer / BLOCKS, peer % BLOCKS) }
  };
  // It is a deadlock if this never holds.
  HAS_ENDED(0) && HAS_ENDED(1) && HAS_ENDED(2)
}
