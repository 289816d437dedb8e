// Plain loads and stores between meetings: kernels/{bulk,staged,stage_slots,whole,direct}.h.
#define MEETING(peer) data[MEETINGS + block * RANKS + (peer)]
// The peer may be at the next meeting already.
#define HAS_MET(peer) \
  (MEETING(peer) == DATUM(round, peer, 0) || MEETING(peer) == DATUM(round + 1, peer, 0))

inline arrive() {
  round++;
  MEETING(rank) = DATUM(round, rank, 0);
  phase = MEET
}

#define INBOX(reader, source, round) \
  (INBOXES + (((reader) * RANKS + (source)) * BANKS + ((round) & (BANKS - 1))) * POSITIONS)
#define PUBLISHED_BY(source, round) \
  (PUBLISHED + ((source) * BANKS + ((round) & (BANKS - 1))) * POSITIONS)
#define IS_PUBLISHED (ONLY_MOVES && !HAS_FLOW(TO_ROOT | SEND_SLICED))
#define FLOWS(from, to) (IS_SOURCE(from) && (IS_TARGET(to) || HAS_OWNERS))
#define RESULT(round, owner) DATUM(round, owner, RESULTS + position)
#define SLICE_FOR(reader) (HAS_OWNERS || HAS_FLOW(SEND_SLICED) -> (reader) * PLAN.size : 0)

// Step s scatters round s, reduces or takes round s - 1, and gathers round s - 2.
inline staged_step() {
  FOR_MY(position, PLAN.size)
    for (peer : 0 .. RANKS - 1) {
      WHEN(peer != rank)
        WHEN(round >= 1 && round <= PLAN.rounds && FLOWS(peer, rank))
          cell = (IS_PUBLISHED -> PUBLISHED_BY(peer, round - 1) : INBOX(rank, peer, round - 1));
          EXPECT(data[cell + position], DATUM(round - 1, peer, SLICE_FOR(rank) + position));
          WHEN(HAS_OWNERS)
            data[PUBLISHED_BY(rank, round - 1) + position] = RESULT(round - 1, rank)
          END
        END;
        WHEN(round >= 2 && HAS_OWNERS && IS_TARGET(rank))
          EXPECT(data[PUBLISHED_BY(peer, round - 2) + position], RESULT(round - 2, peer))
        END;
        WHEN(round < PLAN.rounds && FLOWS(rank, peer))
          cell = (IS_PUBLISHED -> PUBLISHED_BY(rank, round) : INBOX(peer, rank, round));
          data[cell + position] = DATUM(round, rank, SLICE_FOR(peer) + position)
        END
      END
    }
  NEXT(position);
  phase = DONE;
  WHEN(round < PLAN.rounds + HAS_OWNERS) arrive() END
}

// A rank's buffers are this call's only while its launch runs.
inline direct_step() {
  phase = DONE;
  WHEN(round == 0)
    for (peer : 0 .. RANKS - 1) { EXPECT((launched[peer] != 0 -> epoch[peer] : -1), call) };
    WHEN(!direct_without_meeting) arrive() END
  END
}

byte counted_blocks[RANKS];

#define WHOLE_BANK (one_whole_bank -> 0 : call & (BANKS - 1))
#define WHOLE_STRIDE (whole_stride_by_size -> INPUT_SIZE : PAIRS)
#define WHOLE_INPUT(source) (WHOLE_INPUTS + (source) * BANKS * PAIRS + WHOLE_BANK * WHOLE_STRIDE)
#define PUBLISHED_CALL(source) data[PUBLISHED_CALLS + (source)]
#define HAS_PUBLISHED(source) \
  (!IS_SOURCE(source) ||      \
   (PUBLISHED_CALL(source) != 0 && AGE(CALL_OF(PUBLISHED_CALL(source))) >= AGE(call)))

inline publish_whole() {
  FOR_MY(position, INPUT_SIZE)
    data[WHOLE_INPUT(rank) + position] = DATUM(0, rank, position)
  NEXT(position);
  counted_blocks[rank] = (counted_blocks[rank] + 1) % workers;
  WHEN(counted_blocks[rank] == 0 || first_block_speaks) PUBLISHED_CALL(rank) = DATUM(0, rank, 0) END
}

inline read_whole() {
  for (peer : 0 .. RANKS - 1) {
    FOR_MY(position, (IS_SOURCE(peer) -> PLAN.size : 0))
      EXPECT(data[WHOLE_INPUT(peer) + OWN_SLICE + position], DATUM(0, peer, OWN_SLICE + position))
    NEXT(position)
  };
  phase = DONE
}

// A Send through the receiver's inbox, between any two calls of any two ranks. The exchange of
// notices, which lane.pml has in full, comes down to both ends being between calls.
byte in_message;  // a bit for each end

#define WINDOW (BANKS * POSITIONS)
#define IN_WINDOW data[INBOX(receiver, sender, 0) + position]
#define MAY_SEND(from, to)                                                               \
  :: launched[from] == 0 &&                                                              \
         (launched[to] == 0 || (sends_without_clearance && epoch[to] != epoch[from])) -> \
     sender = from; receiver = to

#if SENDS
active proctype send_and_receive() {
  byte sender, receiver;
  do
  :: atomic {
       if
       MAY_SEND(0, 1) MAY_SEND(0, 2) MAY_SEND(1, 0) MAY_SEND(1, 2) MAY_SEND(2, 0) MAY_SEND(2, 1)
       fi;
       d_step {
         for (position : 0 .. WINDOW - 1) { IN_WINDOW = 1 + position };
         in_message = BIT(sender) | BIT(receiver)
       }
     };
     d_step {
       launched[receiver] == 0;
       for (position : 0 .. WINDOW - 1) {
         EXPECT(IN_WINDOW, 1 + position);
         IN_WINDOW = 0
       };
       in_message = 0; sender = 0; receiver = 0
     }
  od
}
#endif
