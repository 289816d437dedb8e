// An endless sequence of messages from one rank to another: kernels/{lane,messages}.h. Each end
// cuts it into launches, and chooses their blocks, by itself. A process is a block.
#include "common.pml"

#define RECEIVER 0
#define SENDER 1
#define BLOCKS 2
#define RING_PAIRS 4
#define NOTICE_PAIRS 2
// The two counters wrap around at these.
#define POSITIONS 12
#define NOTICES 2

// A block's slots in the inbox. A staged message has one chunk more.
#ifndef DEPTH
#define DEPTH 1
#endif
// Whether a small message can also be 1 pair, and a staged one 1 chunk.
#ifndef ALL_SIZES
#define ALL_SIZES 0
#endif

#define FOR_EACH_MUTATION(X)                                                            \
  X(ignores_ring_room) X(flag_without_lap) X(ignores_other_blocks) X(ignores_peers_end) \
  X(marks_stay) X(ignores_marks)
FOR_EACH_MUTATION(DECLARE_MUTATION)

// A message is known by its position. It is chosen when the first end comes to it, and forgotten
// when both have closed it.
mtype = { SMALL, DIRECT, STAGED }
mtype kinds[POSITIONS];
byte sizes[POSITIONS];  // in pairs, or in chunks for each block
byte closed_by[POSITIONS];

#define KIND kinds[position]
#define PAIRS (KIND == SMALL -> sizes[position] : NOTICE_PAIRS)
#define AFTER(pairs) ((position + (pairs)) % POSITIONS)
// From -5 to 6.
#define DISTANCE(to, from) (((to) - (from) + POSITIONS + 5) % POSITIONS - 5)
// Of a pair or a chunk. A notice's has its end's blocks.
#define DATUM(index) ((position + 1) * 8 + (index))
#define IS_OF_MESSAGE(datum) ((datum) / 8 == position + 1)

typedef End {
  // struct lane_state
  byte progress;
  byte notices;
  byte finished_blocks;
  byte peers_position;
  byte marks[BLOCKS];
  // The running launch.
  byte blocks;
  byte running;  // a bit for each block that has not ended
  bool ends_here
}
End ends[2];
#define OWN ends[side]
#define PEER ends[1 - side]

byte ring_flags[RING_PAIRS], ring[RING_PAIRS];
byte clearance_flag, clearance;
byte inbox[DEPTH * BLOCKS];

#define IN_RING(pair) ((position + (pair)) % RING_PAIRS)
#define RING_FLAG(pair) ((flag_without_lap -> 0 : AFTER(pair)) | (RING_PAIRS - 1))
#define HAS_PAIR(pair) (ring_flags[IN_RING(pair)] == RING_FLAG(pair))
#define PUT_PAIR(pair, datum) \
  ring_flags[IN_RING(pair)] = RING_FLAG(pair); ring[IN_RING(pair)] = datum
#define RING_HAS_ROOM \
  (ignores_ring_room || DISTANCE(AFTER(PAIRS), OWN.peers_position) <= RING_PAIRS)

#define CLEARANCE_FLAG ((notices + 1) % NOTICES)
#define HEARS_NOTICE \
  (side == SENDER -> clearance_flag == CLEARANCE_FLAG : HAS_PAIR(0) && HAS_PAIR(1))
#define THEIR_NOTICE (side == SENDER -> clearance : ring[IN_RING(1)])
#define STAGING_BLOCKS SMALLER(OWN.blocks, THEIR_NOTICE - DATUM(0))
#define MAY_PASS_CHUNK \
  (side == SENDER -> ignores_marks || OWN.marks[block] + DEPTH > index : OWN.marks[block] > index)

mtype = { IDLE, FRESH, PASSING, NOTICED, FINISHING, AWAITS_BLOCKS, AWAITS_PEER }
hidden byte i;

inline begin() {
  WHEN(OWN.running == 0)
    if
    :: block == 0 -> OWN.blocks = 1
    :: OWN.blocks = BLOCKS
    fi;
    OWN.running = BIT(OWN.blocks) - 1
  END;
  position = OWN.progress;
  notices = OWN.notices;
  step = FRESH
}

inline choose_message() {
  if
  :: KIND = SMALL; sizes[position] = 2
  :: KIND = DIRECT
  :: KIND = STAGED; sizes[position] = DEPTH + 1
  :: ALL_SIZES -> KIND = SMALL; sizes[position] = 1
  :: ALL_SIZES -> KIND = STAGED; sizes[position] = 1
  fi
}

inline give_notice() {
  if
  :: side == SENDER -> PUT_PAIR(0, DATUM(0)); PUT_PAIR(1, DATUM(OWN.blocks))
  :: else -> clearance_flag = CLEARANCE_FLAG; clearance = DATUM(OWN.blocks)
  fi
}

inline pass_pair() {
  if
  :: side == SENDER -> PUT_PAIR(index, DATUM(index))
  :: else -> EXPECT(ring[IN_RING(index)], DATUM(index))
  fi;
  index = index + OWN.blocks;
  WHEN(index >= PAIRS) step = FINISHING END
}

inline pass_chunk() {
  i = index % DEPTH * STAGING_BLOCKS + block;
  if
  :: side == SENDER -> inbox[i] = DATUM(index * BLOCKS + block)
  :: else -> EXPECT(inbox[i], DATUM(index * BLOCKS + block)); inbox[i] = 0
  fi;
  WHEN(side == SENDER || index + DEPTH < sizes[position]) PEER.marks[block] = index + 1 END;
  index++;
  WHEN(index == sizes[position])
    WHEN(!marks_stay) OWN.marks[block] = 0 END;
    step = FINISHING
  END
}

inline pass_large_message() {
  EXPECT(IS_OF_MESSAGE(THEIR_NOTICE), true);
  if
  // The other end's buffer is this message's only until that end has closed it.
  :: KIND == DIRECT -> EXPECT(PEER.progress, position); step = FINISHING
  :: KIND == STAGED && block >= STAGING_BLOCKS -> step = FINISHING
  :: else -> pass_chunk()
  fi
}

// The first block to get here chooses whether the launch has another message.
inline finish() {
  WHEN(OWN.finished_blocks == 0)
    if
    :: skip
    :: OWN.ends_here = true
    fi
  END;
  d_step {
    is_last_message = OWN.ends_here;
    is_large = KIND != SMALL;
    index = AFTER(PAIRS);
    OWN.finished_blocks = (OWN.finished_blocks + 1) % OWN.blocks;
    step = AWAITS_BLOCKS;
    WHEN(OWN.finished_blocks == 0)
      PEER.peers_position = index;
      OWN.ends_here = false;
      step = AWAITS_PEER
    END
  }
}

// This keeps the states few: what a closed message has left is wrong for every reader.
inline forget_message() {
  for (i : 0 .. RING_PAIRS - 1) { WHEN(IS_OF_MESSAGE(ring[i])) ring[i] = 0 END };
  WHEN(IS_OF_MESSAGE(clearance)) clearance = 0 END;
  KIND = 0; sizes[position] = 0; closed_by[position] = 0
}

#define BLOCKS_ARE_DONE (is_last_message || OWN.progress == index || ignores_other_blocks)
#define PEER_IS_DONE (!is_large || DISTANCE(OWN.peers_position, index) >= 0 || ignores_peers_end)
#define MAY_CLOSE \
  ((step == AWAITS_BLOCKS && BLOCKS_ARE_DONE) || (step == AWAITS_PEER && PEER_IS_DONE))

inline close() {
  notices = (notices + is_large) % NOTICES;
  WHEN(step == AWAITS_PEER)
    OWN.progress = index;
    OWN.notices = notices;
    closed_by[position]++;
    WHEN(closed_by[position] == 2) forget_message() END
  END;
  position = index;
  step = FRESH;
  WHEN(is_last_message)
    step = IDLE; position = 0; notices = 0;
    OWN.running = OWN.running & ~BIT(block);
    WHEN(OWN.running == 0) OWN.blocks = 0 END
  END;
  index = 0; is_large = false; is_last_message = false
}

proctype run_block(byte side, block) {
  mtype step = IDLE;
  byte position, notices;  // struct lane_cursor
  byte index;              // the next pair or chunk; after finish(), the next position
  bool is_large, is_last_message;
  do
  :: atomic {
       if
       :: step == IDLE && (OWN.running == 0 || (OWN.running & BIT(block))) -> begin()
       :: d_step { step == PASSING && (side == SENDER || HAS_PAIR(index)); pass_pair() }
       :: d_step {
            step == NOTICED && HEARS_NOTICE &&
                (KIND == DIRECT || block >= STAGING_BLOCKS || MAY_PASS_CHUNK);
            pass_large_message()
          }
       :: d_step { MAY_CLOSE; close() }
       :: step == FRESH && RING_HAS_ROOM
       fi;
       WHEN(step == FRESH && KIND == 0) choose_message() END;
       d_step {
         WHEN(step == FRESH && (side == RECEIVER || RING_HAS_ROOM))
           if
           :: KIND == SMALL -> index = block; step = (index < PAIRS -> PASSING : FINISHING)
           :: else -> WHEN(block == 0) give_notice() END; step = NOTICED
           fi
         END
       };
       WHEN(step == FINISHING) finish() END
     }
  od
}

init {
  atomic {
    FOR_EACH_MUTATION(READ_MUTATION)
    for (i : 0 .. 2 * BLOCKS - 1) { run run_block(i / BLOCKS, i % BLOCKS) }
  }
}
