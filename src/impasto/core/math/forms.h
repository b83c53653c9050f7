// From the parameters of a Gaussian, in any form of core/gaussians.py, to what projection reads.
#pragma once

#include "projection.h"
#include "shape.h"

namespace impasto {

enum class Form { kStored, kActivated, kFactored };

template <class S>
struct Parametrised {
  Gaussian<S> gaussian;

  IMPASTO_INLINE Parametrised(Vec3<S> mean, const Mat3<S>& factor, S opacity)
      : gaussian{mean, factor, opacity}, stored(false) {}

  IMPASTO_INLINE Parametrised(Form form, Vec3<S> mean, Vec3<S> scale, Quat<S> quat, S opacity)
      : stored(form == Form::kStored) {
    if (stored) scale = {exponential(scale.x), exponential(scale.y), exponential(scale.z)};
    shape = {scale, quat};
    gaussian = {mean, shape.factor(), stored ? sigmoid(opacity) : opacity};
  }

  IMPASTO_INLINE S opacity_gradient(const Gaussian<S>& d) const {
    return stored ? d.opacity * gaussian.opacity * (1.f - gaussian.opacity) : d.opacity;
  }

  // The factored form has neither of these two.
  IMPASTO_INLINE Vec3<S> scale_gradient(const Gaussian<S>& d) const {
    const Vec3<S> d_scale = shape.scale_gradient(d.factor);
    return stored ? d_scale * shape.scale : d_scale;
  }

  IMPASTO_INLINE Quat<S> quat_gradient(const Gaussian<S>& d) const {
    return shape.quat_gradient(d.factor);
  }

 private:
  bool stored;
  Shape<S> shape;
};

}  // namespace impasto
