// Three ranks make an endless sequence of AllReduces in which copy engines do the sending:
// kernels/staged.h and src/coll/{shipment,steps}.c. Each step is a launch, so blocks do not matter.
#include "common.pml"

#define RANKS 3
#define LAG 2
#define BANKS (banks_without_lag -> 2 : 2 * LAG)
#ifndef ROUNDS
#define ROUNDS 5
#endif

#define FOR_EACH_MUTATION(X) X(banks_without_lag) X(awaits_too_little)
FOR_EACH_MUTATION(DECLARE_MUTATION)

// No rank gets two calls ahead, so a call is known by its parity.
byte rounds[2];
byte calls[RANKS];  // whose headers each rank has sent, modulo 4

byte inboxes[RANKS * RANKS * 2 * LAG], results[RANKS * RANKS * 2 * LAG];
#define SLOT(reader, source, round) (((reader) * RANKS + (source)) * 2 * LAG + (round) % BANKS)
#define DATUM(round) ((calls[rank] % 2 + 1) * 16 + (round))
#define IS_ROUND(round) ((round) >= 0 && (round) < rounds[calls[rank] % 2])
#define SHIPMENTS (rounds[calls[rank] % 2] + LAG)

// Less those of the reader's earlier calls.
byte arrivals[RANKS * RANKS];
#define OTHER(distance) ((rank + (distance)) % RANKS)
#define ARRIVALS_FROM(distance) arrivals[rank * RANKS + OTHER(distance)]
#define HAS_DELIVERED(distance) (ARRIVALS_FROM(distance) + awaits_too_little > step - LAG)
#define HAS_HEARD(distance) ((calls[rank] - calls[OTHER(distance)] + 4) % 4 != 1)

// The batch in each rank's queue, and the peer that the engine comes to next, or 0 if it is idle.
byte shipment[RANKS], next_peer[RANKS];

hidden byte i;

#define TAKE(slots, source, round)                          \
  WHEN(IS_ROUND(round))                                     \
    EXPECT(slots[SLOT(rank, source, round)], DATUM(round)); \
    slots[SLOT(rank, source, round)] = 0                    \
  END

inline begin_call() {
  calls[rank] = (calls[rank] + 1) % 4;
  WHEN(calls[OTHER(1)] != calls[rank] && calls[OTHER(2)] != calls[rank])
    if
    :: rounds[calls[rank] % 2] = 1
    :: rounds[calls[rank] % 2] = ROUNDS
    fi
  END
}

// Step s reduces round s - LAG and gathers round s - 2 * LAG.
inline compute() {
  for (i : 1 .. RANKS - 1) {
    TAKE(inboxes, OTHER(i), step - LAG);
    TAKE(results, OTHER(i), step - 2 * LAG)
  };
  WHEN(IS_ROUND(step - LAG)) results[SLOT(rank, rank, step - LAG)] = DATUM(step - LAG) END
}

inline ship() {
  WHEN(step < SHIPMENTS) shipment[rank] = step; next_peer[rank] = 1 END;
  step++;
  WHEN(step == SHIPMENTS + LAG)
    for (i : 1 .. RANKS - 1) { ARRIVALS_FROM(i) = ARRIVALS_FROM(i) - SHIPMENTS };
    for (i : 0 .. 2 * LAG - 1) { results[SLOT(rank, rank, i)] = 0 };
    step = 0
  END
}

proctype run_stream(byte rank) {
  byte step;
  atomic { begin_call() };
  do
  :: d_step {
       HAS_HEARD(1) && HAS_HEARD(2) && HAS_DELIVERED(1) && HAS_DELIVERED(2);
       compute()
     };
     // A batch waits until the queue is idle. The steps after the last wait for that too.
     atomic {
       d_step { next_peer[rank] == 0; ship() };
       WHEN(step == 0) begin_call() END
     }
  od
}

proctype run_engine(byte rank) {
  do
  :: d_step {
       next_peer[rank] != 0;
       i = shipment[rank];
       WHEN(IS_ROUND(i)) inboxes[SLOT(OTHER(next_peer[rank]), rank, i)] = DATUM(i) END;
       WHEN(IS_ROUND(i - LAG))
         results[SLOT(OTHER(next_peer[rank]), rank, i - LAG)] = results[SLOT(rank, rank, i - LAG)]
       END;
       arrivals[OTHER(next_peer[rank]) * RANKS + rank]++;
       next_peer[rank] = (next_peer[rank] + 1) % RANKS;
       WHEN(next_peer[rank] == 0) shipment[rank] = 0 END
     }
  od
}

init {
  atomic {
    FOR_EACH_MUTATION(READ_MUTATION)
    for (i : 0 .. RANKS - 1) { run run_stream(i); run run_engine(i) }
  }
}
