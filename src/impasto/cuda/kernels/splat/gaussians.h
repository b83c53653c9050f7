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

  // Calls visit(slot, column) for the first kWidth columns of each row, spread over the block.
  template <int kWidth, class Visit>
  IMPASTO_INLINE void for_each(const Visit& visit) const {
    for (int i = threadIdx.x; i < kRowsInBlock * kWidth; i += kRowsInBlock)
      if (rows[i / kWidth] >= 0) visit(i / kWidth, i % kWidth);
  }

  // Brings the K coefficients of every thread's row into `floats`.
  template <int K>
  IMPASTO_INLINE void load(const GaussianArrays& gaussians, int64 row) {
    rows[threadIdx.x] = row;
    __syncthreads();
    for_each<3 * K>([&](int slot, int column) {
      floats[slot][column] = gaussians.sh[rows[slot] * gaussians.sh_width + column];
    });
    __syncthreads();
  }
};

}  // namespace impasto
