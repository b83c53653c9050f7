// Reads a batch of Gaussians in any form, and writes their gradients in the same form.
#pragma once

#include "kernels.h"
#include "rows.h"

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

}  // namespace impasto
