// Reads a batch of Gaussians in any form, and writes their gradients in the same form.
#pragma once

#include "kernels.h"
#include "rows.h"

#include "math/shape.h"

namespace impasto {

struct GaussianBatch {
  Gaussian<Floats> gaussian;
  Shape<Floats> shape;  // unused in the factored form

  IMPASTO_INLINE GaussianBatch(const GaussianArrays& arrays, const Batch& rows) {
    const bool stored = arrays.form == Form::kStored;
    gaussian.mean = load_rows<Vec3<Floats>>(arrays.means, rows);
    const auto opacity = load_rows<Floats>(arrays.opacities, rows);
    gaussian.opacity = stored ? sigmoid(opacity) : opacity;
    if (arrays.form == Form::kFactored) {
      gaussian.factor = load_rows<Mat3<Floats>>(arrays.shapes, rows);
      return;
    }
    const auto scale = load_rows<Vec3<Floats>>(arrays.shapes, rows);
    shape = {stored ? scales_from_logs(scale) : scale, load_rows<Quat<Floats>>(arrays.quats, rows)};
    gaussian.factor = shape.factor();
  }

  IMPASTO_INLINE void store_gradient(const Gaussian<Floats>& d, const GaussianArrays& to,
                                     const Batch& rows) const {
    const bool stored = to.form == Form::kStored;
    const Floats opacity = gaussian.opacity;
    store_rows(to.means, rows, d.mean);
    store_rows(to.opacities, rows, stored ? d.opacity * opacity * (1.f - opacity) : d.opacity);
    if (to.form == Form::kFactored) return store_rows(to.shapes, rows, d.factor);
    const Vec3<Floats> d_scale = shape.scale_gradient(d.factor);
    store_rows(to.shapes, rows, stored ? d_scale * shape.scale : d_scale);
    store_rows(to.quats, rows, shape.quat_gradient(d.factor));
  }
};

}  // namespace impasto
