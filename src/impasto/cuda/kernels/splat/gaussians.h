// Reads Gaussians from the arrays of any of their forms.
#pragma once

#include "device.h"

#include "forms.h"

namespace impasto {

constexpr int kRowsInBlock = 64;

struct GaussianArrays {
  Form form;
  const float *means, *shapes, *quats, *opacities, *sh;
  int64 length;
  int sh_width;

  IMPASTO_INLINE bool has(int64 row) const { return row >= 0 && row < length; }

  IMPASTO_INLINE Parametrised<float> at(int64 row) const {
    const auto mean = load_row<Vec3<float>>(means, row);
    if (form == Form::kFactored) return {mean, load_row<Mat3<float>>(shapes, row), opacities[row]};
    return {form, mean, load_row<Vec3<float>>(shapes, row), load_row<Quat<float>>(quats, row),
            opacities[row]};
  }
};

// A block's rows, with room for 61 floats of each: the SH first, then the rest of its gradient.
// The odd width spreads threads over the banks. A row of SH is 192 bytes, so each thread reading or
// writing its own would scatter a warp over 32 cache lines; the block moves them together instead.
struct Stage {
  static constexpr int kMeans = 48, kOpacity = 51, kShape = 52, kQuat = 55;

  int64 rows[kRowsInBlock];  // −1 past the end of the list, or for a row that does not exist
  float floats[kRowsInBlock][61];

  // Calls use(slot, row, column, load(row, column)) for the first kWidth columns of each row,
  // spread over the block. Several loads come before their uses, since memory is only kept busy by
  // many at once, and the compiler cannot move one past a store.
  template <int kWidth, class Load, class Use>
  IMPASTO_INLINE void for_each(const Load& load, const Use& use) const {
    constexpr int kAtOnce = kWidth % 12 == 0 ? 6 : kWidth % 9 == 0 ? 9 : kWidth;
    IMPASTO_NO_UNROLL
    for (int first = 0; first < kWidth; first += kAtOnce) {
      const auto each = [&](const auto& visit) {
        IMPASTO_UNROLL
        for (int j = 0; j < kAtOnce; ++j) {
          const unsigned i = (first + j) * kRowsInBlock + threadIdx.x;
          visit(j, i / kWidth, i % kWidth);
        }
      };
      decltype(load(0, 0)) loaded[kAtOnce] = {};
      int64 own[kAtOnce];
      each([&](int j, int slot, int column) {
        if ((own[j] = rows[slot]) >= 0) loaded[j] = load(own[j], column);
      });
      each([&](int j, int slot, int column) {
        if (own[j] >= 0) use(slot, own[j], column, loaded[j]);
      });
    }
  }

  // Brings the K coefficients of every thread's row into `floats`.
  template <int K>
  IMPASTO_INLINE void load(const GaussianArrays& gaussians, int64 mine) {
    rows[threadIdx.x] = mine;
    if (__syncthreads_and(mine < 0)) return;
    for_each<3 * K>(
        [&](int64 row, int column) { return gaussians.sh[row * gaussians.sh_width + column]; },
        [&](int slot, int64, int column, float value) { floats[slot][column] = value; });
    __syncthreads();
  }
};

}  // namespace impasto
