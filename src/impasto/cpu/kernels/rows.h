// Moves between row-major arrays and vectors that hold one row in each lane.
#pragma once

#include <algorithm>
#include <type_traits>
#include <utility>

#include "simd.h"

namespace impasto {

using Quad = float __attribute__((vector_size(16)));
constexpr int kQuads = kLanes / 4;

// Up to kLanes rows. Spare lanes repeat the last row, so that every lane holds real data, and
// storing what they computed writes that row's own result again.
struct Batch {
  int64_t row[kLanes];
  int size;

  // Positions from `first` up to `end` at most.
  IMPASTO_INLINE Batch(int64_t first, int64_t end)
      : size(int(std::min<int64_t>(kLanes, end - first))) {
    for (int lane = 0; lane < kLanes; ++lane) row[lane] = first + std::min(lane, size - 1);
  }

  // The rows that `list` has at these positions; the positions themselves if there is no list.
  IMPASTO_INLINE Batch through(const int64_t* list) const {
    Batch listed = *this;
    if (list)
      for (int lane = 0; lane < kLanes; ++lane) listed.row[lane] = list[row[lane]];
    return listed;
  }

  IMPASTO_INLINE Mask real_lanes() const { return lane_numbers() < float(size); }
};

// Writes the rows in `mask` to `list`, which has room for the whole batch, and returns how many.
IMPASTO_INLINE int list_rows(const Batch& batch, Mask mask, int64_t* list) {
  const unsigned bits = bits_of(mask);
  int kept = 0;
  for (int lane = 0; lane < batch.size; ++lane) {
    list[kept] = batch.row[lane];
    kept += bits >> lane & 1;
  }
  return kept;
}

// Starts fetching the first `width` floats of up to kLanes rows, from list[first] on.
IMPASTO_INLINE void prefetch_rows(const float* array, int64_t stride, int width,
                                  const int64_t* list, int64_t first, int64_t end) {
  for (int64_t i = first; i < std::min(first + kLanes, end); ++i)
    for (int column = 0; column < width; column += 16)
      __builtin_prefetch(array + list[i] * stride + column);
}

// Within each quad, takes elements 0 to 3 from x and 4 to 7 from y.
template <int... kPick, int... kLane>
IMPASTO_INLINE Floats shuffle_quads(Floats x, Floats y, std::integer_sequence<int, kLane...>) {
  constexpr int pick[] = {kPick...};
#define IMPASTO_SOURCE (kLane / 4 * 4 + pick[kLane % 4] % 4 + pick[kLane % 4] / 4 * kLanes)
#ifdef __clang__
  return __builtin_shufflevector(x.raw, y.raw, IMPASTO_SOURCE...);
#else
  return __builtin_shuffle(x.raw, y.raw, Ints{IMPASTO_SOURCE...});
#endif
#undef IMPASTO_SOURCE
}

template <int... kPick>
IMPASTO_INLINE Floats shuffle_quads(Floats x, Floats y) {
  return shuffle_quads<kPick...>(x, y, std::make_integer_sequence<int, kLanes>{});
}

IMPASTO_INLINE void transpose_quads(Floats* v) {
  const Floats a = shuffle_quads<0, 4, 1, 5>(v[0], v[1]), b = shuffle_quads<2, 6, 3, 7>(v[0], v[1]);
  const Floats c = shuffle_quads<0, 4, 1, 5>(v[2], v[3]), d = shuffle_quads<2, 6, 3, 7>(v[2], v[3]);
  v[0] = shuffle_quads<0, 1, 4, 5>(a, c);
  v[1] = shuffle_quads<2, 3, 6, 7>(a, c);
  v[2] = shuffle_quads<0, 1, 4, 5>(b, d);
  v[3] = shuffle_quads<2, 3, 6, 7>(b, d);
}

IMPASTO_INLINE Floats join(const Quad* q) {
#if defined(IMPASTO_AVX512)
  const __m512 low = _mm512_insertf32x4(_mm512_castps128_ps512(q[0]), q[1], 1);
  return RawFloats(_mm512_insertf32x4(_mm512_insertf32x4(low, q[2], 2), q[3], 3));
#elif defined(IMPASTO_AVX2)
  return RawFloats(_mm256_set_m128(q[1], q[0]));
#else
  Floats joined;
  std::memcpy(&joined, q, sizeof joined);
  return joined;
#endif
}

IMPASTO_INLINE void split(Floats x, Quad* q) {
#if defined(IMPASTO_AVX512)
  q[0] = _mm512_castps512_ps128(x.raw);
  q[1] = _mm512_extractf32x4_ps(x.raw, 1);
  q[2] = _mm512_extractf32x4_ps(x.raw, 2);
  q[3] = _mm512_extractf32x4_ps(x.raw, 3);
#elif defined(IMPASTO_AVX2)
  q[0] = _mm256_castps256_ps128(x.raw);
  q[1] = _mm256_extractf128_ps(x.raw, 1);
#else
  std::memcpy(q, &x, sizeof x);
#endif
}

// These two touch exactly kCount ≤ 4 floats: the next one may be another thread's, or nobody's.
template <int kCount>
IMPASTO_INLINE Quad load_quad(const float* from) {
  if constexpr (kCount == 4) {
    Quad quad;
    std::memcpy(&quad, from, sizeof quad);
    return quad;
  } else if constexpr (kCount == 1) {
    return Quad{from[0], 0.f, 0.f, 0.f};
  } else {
    using Pairs = double __attribute__((vector_size(16)));
    double pair;
    std::memcpy(&pair, from, sizeof pair);
    Quad quad = Quad(Pairs{pair, 0.});
    if constexpr (kCount == 3) quad[2] = from[2];
    return quad;
  }
}

template <int kCount>
IMPASTO_INLINE void store_quad(float* to, Quad quad) {
  if constexpr (kCount == 3) {
    std::memcpy(to, &quad, 2 * sizeof(float));
    to[2] = quad[2];
  } else {
    std::memcpy(to, &quad, kCount * sizeof(float));
  }
}

// Where each row of a batch starts. Rows are `stride` floats apart.
template <class Float>
struct RowStarts {
  Float* of_lane[kLanes];

  IMPASTO_INLINE RowStarts(Float* array, int64_t stride, const Batch& batch) {
    IMPASTO_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) of_lane[lane] = array + batch.row[lane] * stride;
  }
};

template <int kFirst, int kEnd>
IMPASTO_INLINE void load_columns(const RowStarts<const float>& starts, Floats* columns) {
  constexpr int kNow = std::min(kEnd - kFirst, 4);
  Floats block[4];
  IMPASTO_UNROLL
  for (int i = 0; i < 4; ++i) {
    Quad quads[kQuads];
    IMPASTO_UNROLL
    for (int q = 0; q < kQuads; ++q) quads[q] = load_quad<kNow>(starts.of_lane[4 * q + i] + kFirst);
    block[i] = join(quads);
  }
  transpose_quads(block);
  IMPASTO_UNROLL
  for (int i = 0; i < kNow; ++i) columns[kFirst + i].raw = block[i].raw;
  if constexpr (kFirst + 4 < kEnd) load_columns<kFirst + 4, kEnd>(starts, columns);
}

template <int kFirst, int kEnd>
IMPASTO_INLINE void store_columns(const RowStarts<float>& starts, const Floats* columns) {
  constexpr int kNow = std::min(kEnd - kFirst, 4);
  Floats block[4];
  IMPASTO_UNROLL
  for (int i = 0; i < 4; ++i) block[i].raw = columns[kFirst + std::min(i, kNow - 1)].raw;
  transpose_quads(block);
  IMPASTO_UNROLL
  for (int i = 0; i < 4; ++i) {
    Quad quads[kQuads];
    split(block[i], quads);
    IMPASTO_UNROLL
    for (int q = 0; q < kQuads; ++q) store_quad<kNow>(starts.of_lane[4 * q + i] + kFirst, quads[q]);
  }
  if constexpr (kFirst + 4 < kEnd) store_columns<kFirst + 4, kEnd>(starts, columns);
}

// The first kCount floats of each row, as kCount vectors.
template <int kCount>
IMPASTO_INLINE void load_columns(const float* array, int64_t stride, const Batch& batch,
                                 Floats* columns) {
  load_columns<0, kCount>({array, stride, batch}, columns);
}

template <int kCount>
IMPASTO_INLINE void store_columns(float* array, int64_t stride, const Batch& batch,
                                  const Floats* columns) {
  store_columns<0, kCount>({array, stride, batch}, columns);
}

// A struct of nothing but Floats, such as a Vec3 or a Splat, stands for that many columns.
template <class Record>
constexpr int kColumnsOf = sizeof(Record) / sizeof(Floats);

// Not a bit_cast to an array: GCC copies that through memory, with `rep movs` if it is large.
template <class Record>
IMPASTO_INLINE auto* columns_of(Record& record) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<Record>, const Floats, Floats>*>(
      &record);
}

template <class Record>
IMPASTO_INLINE Record load_rows(const float* array, const Batch& batch,
                                int64_t stride = kColumnsOf<Record>) {
  Record record;
  load_columns<kColumnsOf<Record>>(array, stride, batch, columns_of(record));
  return record;
}

template <class Record>
IMPASTO_INLINE void store_rows(float* array, const Batch& batch, const Record& record,
                               int64_t stride = kColumnsOf<Record>) {
  store_columns<kColumnsOf<Record>>(array, stride, batch, columns_of(record));
}

// `record` in the lanes of `mask`, and zeros in the others.
template <class Record>
IMPASTO_INLINE Record only_where(Mask mask, const Record& record) {
  Record kept;
  IMPASTO_UNROLL
  for (int i = 0; i < kColumnsOf<Record>; ++i)
    columns_of(kept)[i] = select(mask, columns_of(record)[i], 0.f);
  return kept;
}

// The sum over the lanes of each of four vectors.
IMPASTO_INLINE Quad lane_sums(Floats a, Floats b, Floats c, Floats d) {
  const Floats ab = shuffle_quads<0, 4, 1, 5>(a, b) + shuffle_quads<2, 6, 3, 7>(a, b);
  const Floats cd = shuffle_quads<0, 4, 1, 5>(c, d) + shuffle_quads<2, 6, 3, 7>(c, d);
  Quad quads[kQuads];
  split(shuffle_quads<0, 1, 4, 5>(ab, cd) + shuffle_quads<2, 3, 6, 7>(ab, cd), quads);
  IMPASTO_UNROLL
  for (int half = kQuads / 2; half > 0; half /= 2)
    for (int q = 0; q < half; ++q) quads[q] += quads[q + half];
  return quads[0];
}

}  // namespace impasto
