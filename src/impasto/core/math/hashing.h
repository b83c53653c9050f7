// The multi-resolution hash grid (Müller et al. 2022) and its learned probes (Takikawa et al.
// 2023). Beside what scalar.h asks for, a backend has to_words, which truncates, and to_floats.
#pragma once

#include "adam.h"
#include "scalar.h"

namespace impasto {

constexpr int kFeatures = 4;

struct Level {
  int side, first, rows, first_probe, probes;

  IMPASTO_INLINE bool is_dense() const { return !probes && 1LL * side * side * side == rows; }
};

// The eight vertices around a point. With probes, `row` is the first of those to choose among.
template <class S>
struct Corners {
  using Word = decltype(to_words(S(0.f)));

  IMPASTO_INLINE Corners(const Level& level, int choices, Vec3<S> point) {
    Word at[3];
    S near[3], far[3];
    const S coordinates[3] = {point.x, point.y, point.z};
    const float cells = float(level.side - 1);
    IMPASTO_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const S scaled = clamp(coordinates[axis], 0.f, 1.f) * cells;
      at[axis] = to_words(minimum(scaled, S(cells - 1.f)));
      far[axis] = scaled - to_floats(at[axis]);
      near[axis] = 1.f - far[axis];
    }
    const unsigned side = level.side, spread = level.probes ? choices : 1;
    const bool dense = level.is_dense();
    const unsigned across = dense ? side : 2654435761u, deep = dense ? side * side : 805459861u;
    IMPASTO_UNROLL
    for (int c = 0; c < 8; ++c) {
      const unsigned i = c & 1, j = c >> 1 & 1, k = c >> 2;
      const Word x = at[0] + i, y = at[1] * across + j * across, z = at[2] * deep + k * deep;
      weight[c] = (i ? far[0] : near[0]) * ((j ? far[1] : near[1]) * (k ? far[2] : near[2]));
      row[c] = unsigned(level.first) +
               (dense ? x + y + z : ((x ^ y ^ z) * spread) & unsigned(level.rows - 1));
      // Neighbours along x keep their probes in one cache line; the other axes' primes make this
      // hash collide in other places than the first.
      const Word second =
          x ^ (at[1] * 1434869437u + j * 1434869437u) ^ (at[2] * 2097192037u + k * 2097192037u);
      probe[c] = unsigned(level.first_probe) + (scrambled(second) & unsigned(level.probes - 1));
    }
  }

  S weight[8];
  Word row[8], probe[8];

 private:
  // The low bits of a product depend only on the low bits of its factors, as `row` does.
  static IMPASTO_INLINE Word scrambled(Word word) { return word ^ (word >> 15); }
};

// Adam that leaves alone whatever has no gradient.
template <class S>
IMPASTO_INLINE void adam_where_touched(S& value, S& first, S& second, S gradient, S rate,
                                       Betas betas) {
  S v = value, m = first, n = second;
  adam_update(v, m, n, gradient, rate, betas);
  const auto untouched = gradient == 0.f;
  value = select(untouched, value, v);
  first = select(untouched, first, m);
  second = select(untouched, second, n);
}

template <int N, class S>
struct Choices {
  S of[N];
};

// Steps a probe's logits, given the gradient of their softmax. Renews the softmax, and returns the
// first of the largest.
template <int N, class S>
IMPASTO_INLINE S learn_probe(Choices<N, S>& logits, Choices<N, S>& first, Choices<N, S>& second,
                             Choices<N, S>& shares, const Choices<N, S>& d_shares, float rate,
                             Betas betas) {
  S mean(0.f), total(0.f), pick(0.f), largest(-kLargestFloat);
  IMPASTO_UNROLL
  for (int k = 0; k < N; ++k) mean = mean + shares.of[k] * d_shares.of[k];
  IMPASTO_UNROLL
  for (int k = 0; k < N; ++k) {
    adam_where_touched(logits.of[k], first.of[k], second.of[k],
                       shares.of[k] * (d_shares.of[k] - mean), S(rate), betas);
    pick = select(logits.of[k] > largest, S(float(k)), pick);
    largest = maximum(logits.of[k], largest);
  }
  IMPASTO_UNROLL
  for (int k = 0; k < N; ++k) {
    shares.of[k] = exponential(logits.of[k] - largest);
    total = total + shares.of[k];
  }
  const S inverse = 1.f / total;
  IMPASTO_UNROLL
  for (int k = 0; k < N; ++k) shares.of[k] = shares.of[k] * inverse;
  return pick;
}

template <class Body>
IMPASTO_INLINE void with_choices(int choices, const Body& body) {
  if (choices == 1) return body(Constant<1>{});
  if (choices == 2) return body(Constant<2>{});
  if (choices == 4) return body(Constant<4>{});
  if (choices == 8) return body(Constant<8>{});
  body(Constant<16>{});
}

}  // namespace impasto
