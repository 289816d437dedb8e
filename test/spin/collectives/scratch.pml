// The heaps and the stages, as ranks in one memory have them: src/coll/scratch.c.
#define BANKS 2
#define BRIEF_BANKS (few_brief_banks -> FUSED : 2 * FUSED)
// Sizes of arrays may use only arithmetic.
#define USES(algorithm) ((ALGORITHMS) / (algorithm) % 2)
#define IF_USED(algorithm, cells) (USES(algorithm) * (cells))
#define IF_EITHER(a, b, cells) ((USES(a) + USES(b) + 1) / 2 * (cells))

// Where each region starts.
#define HEADERS 0
#define BRIEF_WORDS (2 * FUSED * RANKS)
#define OTHER_WORDS (BRIEF_WORDS + IF_USED(BRIEF, 2 * FUSED * RANKS * BRIEF_PAIRS))
#define PUBLISHED_LINES (OTHER_WORDS + IF_USED(WORDS, BANKS * RANKS * PAIRS))
#define LINES_REGION (BANKS * RANKS * POSITIONS)
#define SCATTERED_LINES (PUBLISHED_LINES + IF_EITHER(ONE_SHOT, TWO_SHOT, LINES_REGION))
#define FLAGGED_CELLS (SCATTERED_LINES + IF_USED(TWO_SHOT, RANKS * LINES_REGION))

#define MEETINGS FLAGGED_CELLS
#define INBOXES (MEETINGS + IF_EITHER(STAGED, DIRECT, 2 * RANKS))
#define PUBLISHED (INBOXES + IF_USED(STAGED, RANKS * RANKS * BANKS * POSITIONS))
#define WHOLE_INPUTS (PUBLISHED + IF_USED(STAGED, RANKS * BANKS * POSITIONS))
#define PUBLISHED_CALLS (WHOLE_INPUTS + IF_USED(WHOLE, RANKS * BANKS * PAIRS))
#define CELLS (PUBLISHED_CALLS + IF_USED(WHOLE, RANKS))

byte flags[FLAGGED_CELLS];
short data[CELLS];

// A datum says what it is. Its position is that in its source's input, or in its results.
#define DATUM(round, source, position) \
  (((call + 1) << 8) + ((round) << 5) + ((source) << 3) + (position))
#define CALL_OF(datum) (((datum) >> 8) - 1)
#define RESULTS (RANKS * POSITIONS)

hidden int cell, peer, position;

// This keeps the states few. What an ended call has left is wrong for every reader, and its flags
// matter only if they come round again.
inline forget_data_of_call() {
  for (cell : 0 .. CELLS - 1) {
    WHEN(CALL_OF(data[cell]) == call)
      data[cell] = 0;
      WHEN(cell < FLAGGED_CELLS && !(WRAPS && cell < PUBLISHED_LINES)) flags[cell] = 0 END
    END
  }
}

// A block has all of `count` positions, or shares them with another.
#define FOR_MY(index, count)   \
  index = worker;              \
  do                           \
  :: index >= (count) -> break \
  :: else ->
#define NEXT(index) ; index = index + workers od
