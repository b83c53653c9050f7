// From a 3D Gaussian to a screen splat, and back for gradients. Colour is in harmonics.h.
#pragma once

#include "scalar.h"
#include "splat.h"

namespace impasto {

constexpr float kJacobianReach = 1.3f;  // of the half field of view

// The order of the floats is that of `RasterSettings.values` in core/arrays/splats.py.
struct RasterSettings {
  float pose[12];  // camera from world, 3×4, by rows
  float fx, fy, cx, cy, width, height, near_plane;
  float antialiased;  // 0 or 1
  float blur;         // px², added to each projected covariance

  template <class S>
  IMPASTO_INLINE Mat3<S> rotation() const {
    return {{pose[0], pose[1], pose[2]}, {pose[4], pose[5], pose[6]}, {pose[8], pose[9], pose[10]}};
  }

  template <class S>
  IMPASTO_INLINE Vec3<S> shift() const {
    return {pose[3], pose[7], pose[11]};
  }

  template <class S>
  IMPASTO_INLINE Vec3<S> offset_from_eye(Vec3<S> mean) const {
    const Vec3<float> back = shift<float>() * rotation<float>();
    return mean + Vec3<S>{back.x, back.y, back.z};
  }
};

template <class S>
struct Gaussian {
  Vec3<S> mean;
  Mat3<S> factor;  // Σ = factor · factorᵀ
  S opacity;
};

template <class S>
struct PoseGradient {
  Mat3<S> rotation;
  Vec3<S> shift;
};

template <class S>
struct Projection {
  Splat<S> splat;                  // all but its colour
  Vec3<S> jacobian_x, jacobian_y;  // of its centre by the mean, as its covariance takes them

  IMPASTO_INLINE Projection(const RasterSettings& raster, const Gaussian<S>& gaussian) {
    const Mat3<S> rotation = raster.rotation<S>();
    const Vec3<S> point = rotation * gaussian.mean + raster.shift<S>();
    inverse_depth = 1.f / point.z;
    slope_x = point.x * inverse_depth;
    slope_y = point.y * inverse_depth;
    const float limit_x = kJacobianReach * raster.width / (2.f * raster.fx);
    const float limit_y = kJacobianReach * raster.height / (2.f * raster.fy);
    held_x = clamp(slope_x, -limit_x, limit_x);
    held_y = clamp(slope_y, -limit_y, limit_y);
    jacobian_x = (raster.fx * inverse_depth) * (rotation.x - held_x * rotation.z);
    jacobian_y = (raster.fy * inverse_depth) * (rotation.y - held_y * rotation.z);

    // The screen covariance is the Gram matrix of these two. Its determinant comes from their
    // cross product, because xx·yy − xy² cancels for thin splats.
    axis_x = jacobian_x * gaussian.factor;
    axis_y = jacobian_y * gaussian.factor;
    normal = cross(axis_x, axis_y);
    sharp_determinant = dot(normal, normal);
    const S yy = dot(axis_y, axis_y) + raster.blur;
    inverse_yy = 1.f / yy;
    inverse_determinant = 1.f / (sharp_determinant + raster.blur * (dot(axis_x, axis_x) + yy));
    lean = dot(axis_x, axis_y) * inverse_yy;
    fade =
        raster.antialiased != 0.f ? square_root(sharp_determinant * inverse_determinant) : S(1.f);

    splat.x = raster.fx * slope_x + raster.cx;
    splat.y = raster.fy * slope_y + raster.cy;
    splat.ux = square_root(yy * inverse_determinant);
    splat.uy = -lean * splat.ux;
    splat.vy = square_root(inverse_yy);
    splat.opacity = gaussian.opacity * fade;
    splat.depth = point.z;
  }

  // This alone decides visibility. Each condition is phrased so that NaN fails it.
  IMPASTO_INLINE auto is_visible(const RasterSettings& raster) const {
    const Footprint<S> f(splat);
    return is_drawable(splat, f) & (splat.depth > raster.near_plane) & (f.x + f.half_width > 0.f) &
           (f.x - f.half_width < raster.width) & (f.y + f.half_height > 0.f) &
           (f.y - f.half_height < raster.height);
  }

  // `d` is the splat's gradient, and `d_offset` is what its colour adds to
  // RasterSettings::offset_from_eye.
  IMPASTO_INLINE Gaussian<S> backward(const RasterSettings& raster, const Gaussian<S>& gaussian,
                                      const Splat<S>& d, Vec3<S> d_offset,
                                      PoseGradient<S>& d_pose) const {
    const S d_log_ux = d.ux * splat.ux + d.uy * splat.uy;
    const S d_xy = -d.uy * splat.ux * inverse_yy;
    S d_determinant = -0.5f * d_log_ux * inverse_determinant;
    S d_sharp(0.f);
    if (raster.antialiased != 0.f) {
      const S d_log_ratio = 0.5f * d.opacity * splat.opacity;
      d_determinant = d_determinant - d_log_ratio * inverse_determinant;
      d_sharp = d_log_ratio / sharp_determinant;
    }
    const S d_xx = raster.blur * d_determinant;
    const S d_yy = 0.5f * (d_log_ux - d.vy * splat.vy) * inverse_yy - d_xy * lean + d_xx;
    const Vec3<S> d_normal = (2.f * (d_sharp + d_determinant)) * normal;
    const Vec3<S> d_axis_x = (2.f * d_xx) * axis_x + d_xy * axis_y + cross(axis_y, d_normal);
    const Vec3<S> d_axis_y = (2.f * d_yy) * axis_y + d_xy * axis_x + cross(d_normal, axis_x);

    const Mat3<S> rotation = raster.rotation<S>();
    const Vec3<S> d_jacobian_x = gaussian.factor * d_axis_x;
    const Vec3<S> d_jacobian_y = gaussian.factor * d_axis_y;
    const Vec3<S> d_row_x = (raster.fx * inverse_depth) * d_jacobian_x;
    const Vec3<S> d_row_y = (raster.fy * inverse_depth) * d_jacobian_y;
    const S d_slope_x =
        raster.fx * d.x - select(held_x == slope_x, dot(d_row_x, rotation.z), S(0.f));
    const S d_slope_y =
        raster.fy * d.y - select(held_y == slope_y, dot(d_row_y, rotation.z), S(0.f));
    const S d_log_inverse_depth = d_slope_x * slope_x + d_slope_y * slope_y +
                                  dot(d_jacobian_x, jacobian_x) + dot(d_jacobian_y, jacobian_y);
    const Vec3<S> d_point{d_slope_x * inverse_depth, d_slope_y * inverse_depth,
                          d.depth - d_log_inverse_depth * inverse_depth};

    d_pose.rotation = outer(d_point, gaussian.mean) + outer(raster.shift<S>(), d_offset) +
                      Mat3<S>{d_row_x, d_row_y, (-held_x) * d_row_x - held_y * d_row_y};
    d_pose.shift = d_point + rotation * d_offset;
    return {d_point * rotation + d_offset,
            outer(jacobian_x, d_axis_x) + outer(jacobian_y, d_axis_y), d.opacity * fade};
  }

 private:
  S inverse_depth, slope_x, slope_y, held_x, held_y;
  Vec3<S> axis_x, axis_y, normal;
  S sharp_determinant, inverse_determinant, inverse_yy, lean, fade;
};

}  // namespace impasto
