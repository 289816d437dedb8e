// The reduction itself. Every algorithm goes through it, which is why they give the same bits.
#ifndef PARTCCL_KERNELS_REDUCE_H
#define PARTCCL_KERNELS_REDUCE_H

#include "kernels/elements.h"

namespace {

template <class Bits, int Bytes>
DEVICE Bits element_of(const Pack<Bytes> &pack, int index) {
  Bits bits;
  __builtin_memcpy(&bits, reinterpret_cast<const char *>(&pack) + (index * sizeof(Bits)),
                   sizeof(Bits));
  return bits;
}

template <class Bits, int Bytes>
DEVICE void set_element(Pack<Bytes> &pack, int index, Bits bits) {
  __builtin_memcpy(reinterpret_cast<char *>(&pack) + (index * sizeof(Bits)), &bits, sizeof(Bits));
}

template <class Bits, int Bytes>
DEVICE Pack<Bytes> divide_integers(Pack<Bytes> pack, uint32_t divisor, bool is_signed) {
  Bits values[Bytes / sizeof(Bits)];
  __builtin_memcpy(values, &pack, Bytes);
  UNROLLED
  for (Bits &value : values) {
    const bool negative = is_signed && value >> ((8 * sizeof(Bits)) - 1) != 0;
    const auto quotient = static_cast<Bits>(static_cast<Bits>(negative ? -value : value) / divisor);
    value = negative ? -quotient : quotient;
  }
  return bit_cast<Pack<Bytes>>(values);
}

// Takes one pack from each rank, in rank order.
// Min and max are one operation: the least of unsigned keys, ordered as the values are.
template <class Element, int Bytes>
class Accumulator {
  using Bits = typename Element::Bits;
  using Wide = typename Element::Wide;
  using Key = typename Element::WideBits;
  static constexpr int kCount = Bytes / sizeof(Bits);
  static constexpr int kTopAt = (8 * sizeof(Key)) - 1;
  static constexpr Key kTop = Key{1} << kTopAt;
  static constexpr Key kOnes = static_cast<Key>(~Key{0});

 public:
  static constexpr bool kIsUsual = kIsInUsualCall<Element>;

  // `scalars` holds each rank's factor in a scaled sum.
  DEVICE Accumulator(const plan &plan, const uint64_t *scalars) : plan_(plan), scalars_(scalars) {}

  DEVICE void reset() {
    // -0, unlike +0, changes nothing that is added to it.
    Key identity = Element::kIsFloat ? kTop : 0;
    if (anew_unless_known(plan_.operation) == OPERATION_PRODUCT) identity = bit_cast<Key>(Wide{1});
    if (is_extreme()) identity = kOnes;
    UNROLLED
    for (Key &value : values_) value = identity;
  }

  // Adds the packs of ranks from `first_rank`, as far as there are ranks.
  template <int Count>
  DEVICE void add(const Pack<Bytes> *packs, int first_rank) {
    if (kIsUsual || anew_unless_known(plan_.operation) == OPERATION_SUM) {
      combine<Count>(packs, first_rank,
                     [](Wide sum, Wide value, int) -> Wide { return sum + value; });
    } else if (is_extreme()) {
      combine<Count>(packs, first_rank, [flip = key_flip()](Wide least, Wide value, int) {
        return bit_cast<Wide>(smaller(bit_cast<Key>(least), to_key(value, flip)));
      });
    } else if (anew_unless_known(plan_.operation) == OPERATION_PRODUCT) {
      combine<Count>(packs, first_rank,
                     [](Wide product, Wide value, int) -> Wide { return product * value; });
    } else {
      combine<Count>(packs, first_rank, [this](Wide sum, Wide value, int rank) -> Wide {
        return sum + (value * factor(rank));
      });
    }
  }

  DEVICE Pack<Bytes> result() {
    if (is_extreme()) {
      UNROLLED
      for (Key &value : values_) value = from_key(value, key_flip());
    }
    Pack<Bytes> pack;
    UNROLLED
    for (int i = 0; i < kCount; i++)
      set_element(pack, i, Element::narrow(bit_cast<Wide>(values_[i])));
    if constexpr (!Element::kIsFloat) {
      if (anew_unless_known(plan_.operation) == OPERATION_AVERAGE) {
        return divide_integers<Bits>(pack, plan_.rank_count, anew(plan_.is_signed) != 0);
      }
    }
    return pack;
  }

 private:
  template <int Count, class Combine>
  DEVICE void combine(const Pack<Bytes> *packs, int first_rank, Combine with) {
    UNROLLED
    for (int i = 0; i < Count; i++) {
      if (i > 0 && first_rank + i >= anew_unless_known(plan_.rank_count)) break;
      // Or else all packs are widened before the operator is chosen.
      const Pack<Bytes> &pack = anew_in_lane(packs[i]);
      UNROLLED
      for (int j = 0; j < kCount; j++) {
        values_[j] = bit_cast<Key>(with(bit_cast<Wide>(values_[j]),
                                        Element::widen(element_of<Bits>(pack, j)), first_rank + i));
      }
    }
  }

  DEVICE Wide factor(int rank) const {
    if (anew_unless_known(plan_.operation) == OPERATION_SCALED_SUM) {
      return Element::widen(
          static_cast<Bits>(*const_cast<const volatile uint64_t *>(&scalars_[rank])));
    }
    return Element::kIsFloat ? bit_cast<Wide>(static_cast<Key>(plan_.reciprocal)) : Wide{1};
  }

  DEVICE bool is_extreme() const {
    return anew_unless_known(plan_.operation) == OPERATION_MIN ||
           anew_unless_known(plan_.operation) == OPERATION_MAX;
  }

  DEVICE Key key_flip() const {
    return (anew_unless_known(plan_.operation) == OPERATION_MAX ? kOnes : 0) ^
           (anew(plan_.is_signed) != 0 ? kTop : 0);
  }

  // Among negative floats, larger bits are smaller values.
  static DEVICE Key mirror_negative(Key bits) {
    return Element::kIsFloat && bits >> kTopAt != 0 ? bits ^ (kTop - 1) : bits;
  }

  // A NaN gets the key that never wins.
  static DEVICE Key to_key(Wide value, Key flip) {
    return is_nan(value) ? kOnes : mirror_negative(bit_cast<Key>(value)) ^ flip;
  }

  static DEVICE Key from_key(Key key, Key flip) { return mirror_negative(key ^ flip); }

  const plan &plan_;
  const uint64_t *scalars_;
  Key values_[kCount];
};

// The positions that one thread or warp takes: first, first + stride, ... below end.
template <class Index>
struct Share {
  Index first;
  Index stride;
  Index end;
};

// One position at a time, with the loads of `Ranks` ranks in flight.
template <int Ranks, class Sum, class Index, class Load, class Emit>
DEVICE void fold_many_ranks(Sum sum, int rank_count, Share<Index> share, Load load, Emit emit) {
  ROLLED
  for (Index at = share.first; at < share.end; at += anew(share.stride)) {
    sum.reset();
    ROLLED
    for (int base = 0; base < rank_count; base += Ranks) {
      if constexpr (Ranks == 1) {
        // A CPU's loads give references, and so its packs are not copied.
        const auto &pack = load(at, base);
        sum.template add<1>(&pack, base);
      } else {
        decltype(sum.result()) packs[Ranks] = {};
        UNROLLED
        for (int i = 0; i < Ranks; i++) {
          if (base + i < anew_unless_known(rank_count)) packs[i] = load(at, base + i);
        }
        sum.template add<Ranks>(packs, base);
      }
    }
    emit(at, sum.result());
  }
}

// For up to `Ranks` ranks, whose loads for several positions are in flight together.
template <int Ranks, class Sum, class Index, class Load, class Emit>
DEVICE void fold_few_ranks(Sum sum, int rank_count, Share<Index> share, Load load, Emit emit) {
  constexpr int kPositions = kLoadsInFlight / Ranks;
  ROLLED
  for (Index first = share.first; first < share.end; first += kPositions * anew(share.stride)) {
    decltype(sum.result()) packs[kPositions][Ranks] = {};
    UNROLLED
    for (int i = 0; i < kPositions * Ranks; i++) {
      const Index at = first + (i / Ranks * anew(share.stride));
      if (at < share.end && i % Ranks < anew_unless_known(rank_count))
        packs[i / Ranks][i % Ranks] = load(at, i % Ranks);
    }
    UNROLLED
    for (int i = 0; i < kPositions; i++) {
      const Index at = first + (i * anew(share.stride));
      if (at >= anew(share.end)) break;
      sum.reset();
      sum.template add<Ranks>(packs[i], 0);
      emit(at, sum.result());
    }
  }
}

// Keeps several loads in flight with one copy of the arithmetic, through which the packs file.
// Unrolled for every operator and type, it would make the build ten times as long.
template <class Sum, class Index, class Load, class Emit>
DEVICE void fold_in_file(Sum sum, int rank_count, Share<Index> share, Load load, Emit emit) {
  // More would not fit into the registers.
  constexpr int kFile = kLoadsInFlight / 2;
  struct Cursor {
    Index at;
    int rank;
  };
  const auto next = [&](Cursor cursor) {
    return cursor.rank + 1 < rank_count ? Cursor{cursor.at, cursor.rank + 1}
                                        : Cursor{cursor.at + share.stride, 0};
  };
  sum.reset();
  ROLLED
  for (Cursor used = {share.first, 0}; used.at < share.end;) {
    decltype(sum.result()) packs[kFile] = {};
    Cursor loaded = used;
    UNROLLED
    for (auto &pack : packs) {
      if (loaded.at < share.end) pack = load(loaded.at, loaded.rank);
      loaded = next(loaded);
    }
    ROLLED
    for (int i = 0; i < kFile && used.at < share.end; i++, used = next(used)) {
      sum.template add<1>(packs, used.rank);
      UNROLLED
      for (int j = 1; j < kFile; j++) packs[j - 1] = packs[j];
      if (used.rank + 1 < rank_count) continue;
      emit(used.at, sum.result());
      sum.reset();
    }
  }
}

// For each position, emit(position, the reduction of load(position, rank) over all ranks).
template <class Sum, class Index, class Load, class Emit>
DEVICE void fold(Sum sum, int rank_count, Share<Index> share, Load load, Emit emit) {
  if constexpr (kLoadsInFlight == 1) {
    fold_many_ranks<1>(sum, rank_count, share, load, emit);
  } else if constexpr (!Sum::kIsUsual) {
    fold_in_file(sum, rank_count, share, load, emit);
  } else if (rank_count <= 2) {
    fold_few_ranks<2>(sum, rank_count, share, load, emit);
  } else if (rank_count <= 4) {
    fold_few_ranks<4>(sum, rank_count, share, load, emit);
  } else {
    fold_many_ranks<kLoadsInFlight>(sum, rank_count, share, load, emit);
  }
}

// For each position, store(position, load(position)), with several loads in flight.
template <int Batch, class Index, class Load, class Store>
DEVICE void transfer(Share<Index> share, Load load, Store store) {
  ROLLED
  for (Index first = share.first; first < share.end; first += Batch * anew(share.stride)) {
    decltype(load(first)) packs[Batch] = {};
    UNROLLED
    for (int i = 0; i < Batch; i++) {
      if (first + (i * anew(share.stride)) < share.end)
        packs[i] = load(first + (i * anew(share.stride)));
    }
    UNROLLED
    for (int i = 0; i < Batch; i++) {
      if (first + (i * anew(share.stride)) >= anew(share.end)) break;
      store(first + (i * anew(share.stride)), packs[i]);
    }
  }
}

}  // namespace

#endif
