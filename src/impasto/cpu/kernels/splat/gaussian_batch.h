// Reads a batch of Gaussians in any form, and writes their gradients in the same form.
#pragma once

#include "rows.h"
#include "splat/kernels.h"

namespace impasto {

IMPASTO_INLINE Parametrised<Floats> load_gaussians(const GaussianArrays& from, const Batch& rows) {
  const auto mean = load_rows<Vec3<Floats>>(from.means, rows);
  const auto opacity = load_rows<Floats>(from.opacities, rows);
  if (from.form == Form::kFactored)
    return {mean, load_rows<Mat3<Floats>>(from.shapes, rows), opacity};
  return {from.form, mean, load_rows<Vec3<Floats>>(from.shapes, rows),
          load_rows<Quat<Floats>>(from.quats, rows), opacity};
}

IMPASTO_INLINE void store_gradients(const GaussianArrays& to, const Batch& rows,
                                    const Parametrised<Floats>& source, const Gaussian<Floats>& d) {
  store_rows(to.means, rows, d.mean);
  store_rows(to.opacities, rows, source.opacity_gradient(d));
  if (to.form == Form::kFactored) return store_rows(to.shapes, rows, d.factor);
  store_rows(to.shapes, rows, source.scale_gradient(d));
  store_rows(to.quats, rows, source.quat_gradient(d));
}

// One batch of rows in the stored form, which stays in cache between two stages.
template <int K>
struct StagedRows {
  alignas(64) float means[kLanes * 3], scales[kLanes * 3], quats[kLanes * 4], opacities[kLanes],
      sh[kLanes * 3 * K];

  GaussianArrays arrays() {
    return {Form::kStored, kLanes, means, scales, quats, opacities, sh, 3 * K};
  }

  IMPASTO_INLINE void add_to(const GaussianArrays& totals, const Batch& rows) const {
    for (int lane = 0; lane < rows.size; ++lane) {
      const auto add = [&](float* __restrict to, int stride, const float* from, int width) {
        for (int i = 0; i < width; ++i) to[rows.row[lane] * stride + i] += from[lane * width + i];
      };
      add(totals.means, 3, means, 3);
      add(totals.shapes, 3, scales, 3);
      add(totals.quats, 4, quats, 4);
      add(totals.opacities, 1, opacities, 1);
      add(totals.sh, totals.sh_width, sh, 3 * K);
    }
  }
};

}  // namespace impasto
