// Three ranks make an endless sequence of calls, each with any algorithm, operation, root and size
// that the bounds allow. A process is a block of kernels/{collectives.hip,fused.h}. A transition is
// one of its steps: a wait, and all that it does before the next.
#include "common.pml"

#define RANKS 3
#define ALL_RANKS 7
#define POSITIONS 2

#define BRIEF 1
#define WORDS 2
#define ONE_SHOT 4
#define TWO_SHOT 8
#define STAGED 16
#define WHOLE 32
#define DIRECT 64
#define FLAGGED (BRIEF + WORDS + ONE_SHOT + TWO_SHOT)
#define BULK (STAGED + WHOLE + DIRECT)

#include "collectives/bounds.pml"

#define FOR_EACH_MUTATION(X)                                                           \
  X(stride_by_size) X(whole_stride_by_size) X(even_rounds) X(flag_without_round)       \
  X(root_does_not_wait) X(skips_in_every_round) X(no_clearing) X(no_brief_clearing)    \
  X(clears_before_headers) X(clears_pairs_in_use) X(few_brief_banks) X(one_whole_bank) \
  X(first_block_speaks) X(stages_before_headers) X(direct_without_meeting)             \
  X(sends_without_clearance)
FOR_EACH_MUTATION(DECLARE_MUTATION)

// POSTED and DONE do not outlast a step.
mtype = { START, HEAR, TAKE, COLLECT, MEET, READ_WHOLE, POSTED, DONE }

#include "collectives/scratch.pml"
#include "collectives/calls.pml"
#include "collectives/flagged.pml"
#include "collectives/bulk.pml"

#define CHECKER 255  // worker -1
#define IS_FUSED (FUSED > 1 && launched[rank] > 1)
#define HAS_HEADERS (block == 0 || IS_FUSED)
#define HAS_NEXT_FUSED_CALL (IS_FUSED && grid[rank] == 1 && call == epoch[rank])
#define LEAST_ROOM SMALLER(BLOCKS_0, SMALLER(BLOCKS_1, BLOCKS_2))

// Sends what goes out before any header is heard.
inline start() {
  call = (epoch[rank] + (IS_FUSED -> block : 0)) & (EPOCHS - 1);
  // Where the data does not depend on the headers, block 0 does nothing but check them.
  workers = (IS_FUSED -> 1 : grid[rank] - (IS(FLAGGED) && grid[rank] > 1));
  worker = (IS_FUSED -> 0 : block - (grid[rank] - workers));
  do
  :: WHEN(HAS_HEADERS)
       send_header();
       WHEN(clears_before_headers) clear_idle_pairs() END
     END;
#if (ALGORITHMS) & FLAGGED
     // In one step with the header, the data would never be late. So the block polls at once too.
     WHEN(IS(FLAGGED) && worker != CHECKER) send_round(); await_round(); poll() END;
#endif
#if (ALGORITHMS) & WHOLE
     WHEN(IS(WHOLE) && IS_SOURCE(rank)) publish_whole() END;
#endif
     if
     :: HAS_NEXT_FUSED_CALL -> call = NEXT_CALL
     :: else -> break
     fi
  od;
  WHEN(grid[rank] == 1) call = epoch[rank] END;
  phase = POSTED;
  WHEN(HAS_HEADERS || IS(BULK))
    await_headers();
    WHEN(root_does_not_wait && HAS_FLOW(FROM_ROOT) && rank == PLAN.root) wait.sources = 0 END;
    WHEN(stages_before_headers && IS(STAGED)) wait.sources = 0 END
  END
}

inline go_on_after_headers() {
  WHEN(HAS_HEADERS && wait.sources != 0) clear_idle_pairs() END;
  END_WAIT;
  if
  :: IS(FLAGGED) -> phase = (worker == CHECKER -> DONE : POSTED)
  :: IS(WHOLE) -> phase = (IS_TARGET(rank) -> READ_WHOLE : DONE)
  :: else ->
     workers = SMALLER(workers, LEAST_ROOM);
     phase = (block < workers -> MEET : DONE)
  fi
}

inline take_step() {
  printf("rank %d, block %d, launch %d, round %d: ", rank, block, epoch[rank], round);
  printm(phase);
  printf("\n");
  poll();
  if
  :: phase == START -> start()
  :: phase == HEAR -> go_on_after_headers()
#if (ALGORITHMS) & FLAGGED
  :: phase == TAKE || phase == COLLECT -> go_on_with_flagged_call()
#endif
#if (ALGORITHMS) & WHOLE
  :: phase == READ_WHOLE -> read_whole()
#endif
  :: else
  fi;
#if (ALGORITHMS) & FLAGGED
  WHEN(phase == POSTED) await_round() END;
#endif
#if (ALGORITHMS) & STAGED
  WHEN(phase == MEET && IS(STAGED)) staged_step() END;
#endif
#if (ALGORITHMS) & DIRECT
  WHEN(phase == MEET && IS(DIRECT)) direct_step() END;
#endif
  WHEN(phase == DONE && HAS_NEXT_FUSED_CALL)
    call = NEXT_CALL;
    round = 0;
    await_headers()
  END;
  WHEN(phase == DONE)
    running[rank] = running[rank] & ~BIT(block);
    WHEN(running[rank] == 0) end_launch() END;
    END_WAIT;
    phase = START; call = 0; round = 0; worker = 0; workers = 0
  END;
  poll()
}

#define MAY_LAUNCH \
  (launched[rank] == 0 && (in_message & BIT(rank)) == 0 && AGE(epoch[rank]) < LIVE_CALLS)
#define OF_ALL_RANKS(HOLDS) (HOLDS(0) && HOLDS(1) && HOLDS(2))

proctype run_block(byte rank, block) {
  mtype phase = START;
  byte call, round, worker, workers;
  Wait wait;
  do
  :: atomic {
       if
       :: phase == START && MAY_LAUNCH -> launch()
       :: phase == START && (running[rank] & BIT(block))
       :: (phase == HEAR || phase == TAKE || phase == COLLECT) && OF_ALL_RANKS(HAS_ARRIVED)
       :: phase == MEET && OF_ALL_RANKS(HAS_MET)
       :: phase == READ_WHOLE && OF_ALL_RANKS(HAS_PUBLISHED)
       fi;
       d_step {
         if
         :: running[rank] & BIT(block) -> take_step()
         :: else -> call = 0  // the grid is too small to have this block
         fi
       }
     }
  od
}

init {
  atomic {
    FOR_EACH_MUTATION(READ_MUTATION)
    for (peer : 0 .. RANKS - 1) {
      for (position : 0 .. ROOM(peer) - 1) { run run_block(peer, position) }
    }
  }
}
