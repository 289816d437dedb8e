// The endless program that all ranks run, and each rank's launches: src/coll/{plan,fusion,grid}.c.

// enum flow
#define FROM_ROOT 1
#define TO_ROOT 2
#define SEND_SLICED 4
#define RECV_SLICED 8

// Each call is planned when the first rank comes to it, and forgotten when the last has ended it.
typedef Plan {
  byte algorithm;
  byte flow;
  byte root;
  byte size;  // the positions of a slice in one round
  byte rounds
}
#define LIVE_CALLS (FUSED + 2)
Plan plans[4];  // at their call % 4
byte oldest;

byte epoch[RANKS];
byte launched[RANKS];  // the calls of the running launch
byte grid[RANKS];
byte running[RANKS];   // a bit for each block that has not ended

#define PLAN plans[call & 3]
#define AGE(call) (((call) - oldest) & (EPOCHS - 1))
#define NEXT_CALL ((call + 1) & (EPOCHS - 1))
#define HAS_FLOW(bits) ((PLAN.flow & (bits)) != 0)
#define HAS_OWNERS (!HAS_FLOW(~TO_ROOT))
#define ONLY_MOVES HAS_FLOW(FROM_ROOT | RECV_SLICED)
#define SOURCES (HAS_FLOW(FROM_ROOT) -> BIT(PLAN.root) : ALL_RANKS)
#define IS_SOURCE(rank) (!HAS_FLOW(FROM_ROOT) || (rank) == PLAN.root)
#define IS_TARGET(rank) (!HAS_FLOW(TO_ROOT) || (rank) == PLAN.root)
#define INPUT_SIZE (HAS_FLOW(SEND_SLICED) -> RANKS * PLAN.size : PLAN.size)
#define OWN_SLICE (HAS_FLOW(SEND_SLICED) -> rank * PLAN.size : 0)
#define IS(algorithms) ((PLAN.algorithm & (algorithms) & (ALGORITHMS)) != 0)
#define ROOM(rank) ((rank) == 0 -> BLOCKS_0 : ((rank) == 1 -> BLOCKS_1 : BLOCKS_2))
#define CAPACITY (IS(BRIEF) -> BRIEF_PAIRS : (IS(WORDS | WHOLE) -> PAIRS : RANKS * POSITIONS))

#define OFFER_ALGORITHM(name) :: ((ALGORITHMS) & name) != 0 -> PLAN.algorithm = name
#define MAY_FLOW (!IS(ONE_SHOT | TWO_SHOT | DIRECT))
#define MAY_SLICE (MAY_FLOW && CAPACITY >= RANKS)

inline plan_call() {
  if
  OFFER_ALGORITHM(BRIEF)
  OFFER_ALGORITHM(WORDS)
  OFFER_ALGORITHM(ONE_SHOT)
  OFFER_ALGORITHM(TWO_SHOT)
  OFFER_ALGORITHM(STAGED)
  OFFER_ALGORITHM(WHOLE)
  OFFER_ALGORITHM(DIRECT)
  fi;
  if
  :: PLAN.flow = 0
  :: OPERATIONS >= 2 && MAY_FLOW -> PLAN.flow = FROM_ROOT
  :: OPERATIONS >= 3 && !IS(DIRECT) -> PLAN.flow = TO_ROOT
  :: OPERATIONS >= 4 && MAY_SLICE -> PLAN.flow = SEND_SLICED | RECV_SLICED
  :: OPERATIONS >= 8 && MAY_SLICE -> PLAN.flow = SEND_SLICED
  :: OPERATIONS >= 8 && MAY_SLICE -> PLAN.flow = FROM_ROOT | SEND_SLICED
  :: OPERATIONS >= 8 && MAY_FLOW -> PLAN.flow = RECV_SLICED
  :: OPERATIONS >= 8 && MAY_FLOW -> PLAN.flow = TO_ROOT | RECV_SLICED
  fi;
  if
  :: PLAN.root = 0
  :: ROOTS >= 2 && HAS_FLOW(FROM_ROOT | TO_ROOT) -> PLAN.root = 1
  :: ROOTS >= 3 && HAS_FLOW(FROM_ROOT | TO_ROOT) -> PLAN.root = 2
  fi;
  if
  :: PLAN.size = 1
  :: (HAS_FLOW(SEND_SLICED) -> RANKS : 1) * POSITIONS <= CAPACITY -> PLAN.size = POSITIONS
  fi;
  if
  :: PLAN.rounds = 1
  :: IS(STAGED) || (IS(WORDS | ONE_SHOT | TWO_SHOT) && HAS_OWNERS) ->
     if
     :: PLAN.rounds = (even_rounds -> 2 : 3)
     :: ROUNDS >= 5 -> PLAN.rounds = (IS(STAGED) -> 4 : 5)
     fi
  fi;
  printf("call %d: algorithm %d, flow %d, root %d, size %d, rounds %d\n", call, PLAN.algorithm,
         PLAN.flow, PLAN.root, PLAN.size, PLAN.rounds)
}

// Each rank decides by itself what it fuses.
inline launch() {
  call = epoch[rank];
  WHEN(PLAN.algorithm == 0) plan_call() END;
  launched[rank] = 1;
  grid[rank] = SMALLER(ROOM(rank), (IS(TWO_SHOT) -> 3 : SMALLER(INPUT_SIZE, 2) + IS(FLAGGED)));
#if FUSED == 2
  if
  :: skip
  :: IS(BRIEF) && AGE(call) + 1 < LIVE_CALLS ->
     call = NEXT_CALL;
     WHEN(PLAN.algorithm == 0) plan_call() END;
     WHEN(IS(BRIEF)) launched[rank] = 2; grid[rank] = SMALLER(ROOM(rank), 2) END
  fi;
#endif
  running[rank] = BIT(grid[rank]) - 1
}

inline end_launch() {
  epoch[rank] = (epoch[rank] + launched[rank]) & (EPOCHS - 1);
  launched[rank] = 0;
  grid[rank] = 0;
  do
  :: epoch[0] == oldest || epoch[1] == oldest || epoch[2] == oldest -> break
  :: else ->
     call = oldest;
     forget_data_of_call();
     PLAN.algorithm = 0; PLAN.flow = 0; PLAN.root = 0; PLAN.size = 0; PLAN.rounds = 0;
     oldest = NEXT_CALL
  od;
  // So the model's limit on live calls holds no rank back.
  assert(AGE(epoch[rank]) + FUSED <= LIVE_CALLS || root_does_not_wait)
}
