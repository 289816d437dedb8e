// The bounds, unless -D gives others.
#ifndef ALGORITHMS
#define ALGORITHMS (FLAGGED + BULK)
#endif
// The first so many of AllReduce, Broadcast, Reduce and AlltoAll, or all 8.
#ifndef OPERATIONS
#define OPERATIONS 3
#endif
#ifndef ROOTS
#define ROOTS 1
#endif
// The most in a call: 3 or 5.
#ifndef ROUNDS
#define ROUNDS 3
#endif
// Whether ranks also send and receive.
#ifndef SENDS
#define SENDS 0
#endif
// The most calls in a launch: 1 or 2.
#ifndef FUSED
#define FUSED 1
#endif
// Whether the flags of ended calls stay, and so come round again after EPOCHS calls.
#ifndef WRAPS
#define WRAPS 0
#endif
#ifndef EPOCHS
#define EPOCHS (WRAPS || FUSED > 1 -> 8 : 4)
#endif
// In a slot for words, and in one for brief words. A sliced input needs 4.
#ifndef PAIRS
#define PAIRS 2
#endif
#ifndef BRIEF_PAIRS
#define BRIEF_PAIRS 1
#endif
// The blocks that each rank has room for, as three digits from 1 to 3.
#ifndef BLOCKS
#define BLOCKS 111
#endif
#define BLOCKS_0 (BLOCKS / 100)
#define BLOCKS_1 (BLOCKS / 10 % 10)
#define BLOCKS_2 (BLOCKS % 10)
