// The hash grid, a point to a thread. Blocks go level by level, so that one table fills the cache.
#include "device.h"

#include "hashing.h"

using namespace impasto;

namespace {

using Features = Choices<kFeatures, float>;

IMPASTO_INLINE Level level_of(const int* levels) {
  const int* fields = levels + 5 * blockIdx.y;
  return {fields[0], fields[1], fields[2], fields[3], fields[4]};
}

}  // namespace

IMPASTO_KERNEL(256)
encode(const int* levels, int choices, const float* table, const byte* picks, const float* points,
       int64 count, float* features) {
  const int64 i = thread_index();
  if (i >= count) return;
  const Level level = level_of(levels);
  const Corners<float> corners(level, choices, load_row<Vec3<float>>(points, i));
  Features sum = {};
  IMPASTO_UNROLL
  for (int c = 0; c < 8; ++c) {
    const unsigned pick = level.probes ? picks[corners.probe[c]] & (choices - 1) : 0;
    const auto row = load_row<Features>(table, corners.row[c] + pick);
    IMPASTO_UNROLL
    for (int f = 0; f < kFeatures; ++f) sum.of[f] += corners.weight[c] * row.of[f];
  }
  store_row(features, i * gridDim.y + blockIdx.y, sum);
}

IMPASTO_KERNEL(256)
encode_backward_add(const int* levels, int choices, const float* table, const float* points,
                    int64 count, const float* d_features, const float* shares, float* d_table,
                    float* d_shares) {
  const int64 i = thread_index();
  if (i >= count) return;
  const Level level = level_of(levels);
  const Corners<float> corners(level, choices, load_row<Vec3<float>>(points, i));
  const auto gradient = load_row<Features>(d_features, i * gridDim.y + blockIdx.y);
  IMPASTO_UNROLL
  for (int c = 0; c < 8; ++c) {
    for (int k = 0; k < (level.probes ? choices : 1); ++k) {
      const int64 at = kFeatures * int64(corners.row[c] + k);
      const int64 choice = int64(corners.probe[c]) * choices + k;
      const float share = level.probes ? shares[choice] : 1.f;
      float d_share = 0;
      IMPASTO_UNROLL
      for (int f = 0; f < kFeatures; ++f) {
        const float weighted = corners.weight[c] * gradient.of[f];
        atomicAdd(d_table + at + f, share * weighted);
        if (level.probes) d_share += weighted * table[at + f];
      }
      if (level.probes) atomicAdd(d_shares + choice, d_share);
    }
  }
}

IMPASTO_KERNEL(256)
adam_touched(float* values, float* first, float* second, float* gradient, int64 count, float rate,
             Betas betas) {
  const int64 i = thread_index();
  if (i >= count || gradient[i] == 0.f) return;
  adam_update(values[i], first[i], second[i], gradient[i], rate, betas);
  gradient[i] = 0.f;
}

IMPASTO_KERNEL(128)
learn_probes(float* values, float* firsts, float* seconds, float* d_shares, int64 count, float rate,
             Betas betas, int choices, float* all_shares, byte* picks) {
  const int64 i = thread_index();
  if (i >= count) return;
  with_choices(choices, [&](auto n) {
    using Row = Choices<decltype(n)::value, float>;
    Row logits = load_row<Row>(values, i), shares = load_row<Row>(all_shares, i);
    Row first = load_row<Row>(firsts, i), second = load_row<Row>(seconds, i);
    picks[i] =
        byte(learn_probe(logits, first, second, shares, load_row<Row>(d_shares, i), rate, betas));
    store_row(values, i, logits);
    store_row(firsts, i, first);
    store_row(seconds, i, second);
    store_row(all_shares, i, shares);
    store_row(d_shares, i, Row{});
  });
}
