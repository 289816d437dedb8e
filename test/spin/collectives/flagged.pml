// Headers, words and lines: kernels/{rank,header,words,lines}.h.
#define FLAG(round) (128 | (call << 1) | (flag_without_round -> 0 : (round) / BANKS % 2))
#define BANK(region, banks, stride, round) \
  ((region) + ((call + (round)) & ((banks) - 1)) * RANKS * (stride))
#define STRIDE(fixed) (stride_by_size -> INPUT_SIZE : (fixed))
#define MAY_SKIP_RESULTS (!IS_TARGET(rank) && (PLAN.rounds == 1 || skips_in_every_round))

// The cells that a block waits for: `first` and `last` of each source's slot.
typedef Wait {
  byte first;
  byte last;
  byte stride;
  byte sources;
  byte flag;
  short datum  // of rank 0's first
}
#define HAS_ARRIVED(source)                                    \
  ((wait.sources & BIT(source)) == 0 ||                        \
   (flags[wait.first + (source) * wait.stride] == wait.flag && \
    flags[wait.last + (source) * wait.stride] == wait.flag))

#define AWAIT(from, count, apart, whose, with_flag, first_datum) \
  wait.first = from;                                             \
  wait.last = wait.first + (count) - 1;                          \
  wait.stride = apart;                                           \
  wait.sources = whose;                                          \
  wait.flag = with_flag;                                         \
  wait.datum = first_datum

#define END_WAIT AWAIT(0, 1, 0, 0, 0, 0)

// A block polls when its wait begins, where an old flag is likeliest, and when it ends.
inline poll() {
  for (peer : 0 .. RANKS - 1) {
    WHEN(wait.sources & BIT(peer))
      for (position : 0 .. wait.last - wait.first) {
        cell = wait.first + peer * wait.stride + position;
        WHEN(flags[cell] == wait.flag) EXPECT(data[cell], wait.datum + (peer << 3) + position) END
      }
    END
  }
}

#define STORE(address, new_flag, new_datum) \
  cell = address;                           \
  flags[cell] = new_flag;                   \
  data[cell] = new_datum

inline send_header() {
  STORE(BANK(HEADERS, BRIEF_BANKS, 1, 0) + rank, FLAG(0), DATUM(0, rank, 0))
}

inline await_headers() {
  phase = HEAR;
  AWAIT(BANK(HEADERS, BRIEF_BANKS, 1, 0), 1, 1, ALL_RANKS, FLAG(0), DATUM(0, 0, 0))
}

#define CLEAR(region, banks, pairs, in_use)                                          \
  position = call / (banks) % (pairs);                                               \
  WHEN(position >= (in_use))                                                         \
    STORE(BANK(region, banks, pairs, (banks) / 2) + rank * (pairs) + position, 0, 0) \
  END

#define PAIRS_IN_USE (IS(WORDS) && PLAN.rounds > 1 && !clears_pairs_in_use -> PLAN.size : 0)

inline clear_idle_pairs() {
  // With another stride the clearing would go astray too, and hide what that stride does by itself.
  WHEN(!stride_by_size)
#if (ALGORITHMS) & BRIEF
    WHEN(!no_brief_clearing) CLEAR(BRIEF_WORDS, BRIEF_BANKS, BRIEF_PAIRS, 0) END;
#endif
#if (ALGORITHMS) & WORDS
    WHEN(!no_clearing) CLEAR(OTHER_WORDS, BANKS, PAIRS, PAIRS_IN_USE) END;
#endif
    skip
  END
}

// Where the slots of a round's bank start and how far apart they are, for what all ranks read.
hidden int slots, stride;

inline find_published_slots() {
  stride = STRIDE((IS(BRIEF) -> BRIEF_PAIRS : (IS(WORDS) -> PAIRS : POSITIONS)));
  slots = BANK((IS(BRIEF) -> BRIEF_WORDS : (IS(WORDS) -> OTHER_WORDS : PUBLISHED_LINES)),
               (IS(BRIEF) -> BRIEF_BANKS : BANKS), stride, round)
}

inline publish(first_position) {
  find_published_slots();
  FOR_MY(position, INPUT_SIZE)
    STORE(slots + rank * stride + position, FLAG(round),
          DATUM(round, rank, first_position + position))
  NEXT(position)
}

#define SCATTERED(owner) \
  BANK(SCATTERED_LINES + (owner) * LINES_REGION, BANKS, STRIDE(POSITIONS), round)

inline send_round() {
  if
  :: IS(TWO_SHOT) ->
     FOR_MY(peer, RANKS)
       for (position : 0 .. PLAN.size - 1) {
         STORE(SCATTERED(peer) + rank * STRIDE(POSITIONS) + position, FLAG(round),
               DATUM(round, rank, peer * PLAN.size + position))
       }
     NEXT(peer)
  :: else -> WHEN(IS_SOURCE(rank)) publish(0) END
  fi
}

inline await_round() {
  phase = TAKE;
  if
  :: IS(TWO_SHOT) ->
     slots = SCATTERED(rank);
     stride = STRIDE(POSITIONS);
     position = rank * PLAN.size
  :: else ->
     find_published_slots();
     position = OWN_SLICE;
     slots = slots + position;
     WHEN(MAY_SKIP_RESULTS && PLAN.rounds == 1) phase = DONE END
  fi;
  AWAIT(slots + worker, (workers == 1 -> PLAN.size : 1), stride,
        (worker >= PLAN.size || (MAY_SKIP_RESULTS && !IS(TWO_SHOT)) -> 0 : SOURCES), FLAG(round),
        DATUM(round, 0, position + worker))
}

// A block collects the results of the owners to which it sends.
#define MY_OWNERS (workers == 1 -> ALL_RANKS : (worker == 0 -> BIT(0) | BIT(2) : BIT(1)))

// Follows a wait for the round's inputs, or for its results.
inline go_on_with_flagged_call() {
  if
  :: IS(TWO_SHOT) && phase == TAKE ->
     publish(RESULTS);
     phase = (MAY_SKIP_RESULTS && PLAN.rounds == 1 -> DONE : COLLECT);
     AWAIT(slots, PLAN.size, stride, (MAY_SKIP_RESULTS -> 0 : MY_OWNERS), FLAG(round),
           DATUM(round, 0, RESULTS))
  :: else ->
     round++;
     phase = DONE;
     WHEN(round < PLAN.rounds) send_round(); phase = POSTED END
  fi
}
