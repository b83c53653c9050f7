// Gauss-Newton's products with the Jacobian of projection, a Gaussian to a thread.
#include "device.h"

#include "projection_curvature.h"

using namespace impasto;

namespace {

IMPASTO_INLINE Stored<float> load_stored(const float* means, const float* scales,
                                         const float* quats, const float* opacities, int64 row) {
  return {load_row<Vec3<float>>(means, row), load_row<Vec3<float>>(scales, row),
          load_row<Quat<float>>(quats, row), opacities[row]};
}

template <class Record>
IMPASTO_INLINE void add_row(float* totals, int64 row, const Record& record) {
  constexpr int kColumns = sizeof record / 4;
  IMPASTO_UNROLL
  for (int i = 0; i < kColumns; ++i)
    totals[row * kColumns + i] += reinterpret_cast<const float*>(&record)[i];
}

}  // namespace

IMPASTO_KERNEL(64)
project_tangent(const float* means, const float* scales, const float* quats, const float* opacities,
                const float* sh, int64 length, int sh_width, int degree, const int64* rows,
                int64 count, RasterSettings raster, float* splat_changes, const float* d_means,
                const float* d_scales, const float* d_quats, const float* d_opacities,
                const float* d_sh) {
  const int64 row = listed_row(rows, count, length);
  if (row < 0) return;
  const Stored<float> at = load_stored(means, scales, quats, opacities, row);
  const Stored<float> change = load_stored(d_means, d_scales, d_quats, d_opacities, row);
  with_sh_count(degree, [&](auto k) {
    store_row(splat_changes, thread_index(),
              splat_change<decltype(k)::value>(raster, at, sh + row * sh_width, change,
                                               d_sh + row * sh_width));
  });
}

IMPASTO_KERNEL(64)
project_diagonal_add(const float* means, const float* scales, const float* quats,
                     const float* opacities, const float* sh, int64 length, int sh_width,
                     int degree, const int64* rows, int64 count, RasterSettings raster,
                     const float* curvatures, float* d_means, float* d_scales, float* d_quats,
                     float* d_opacities, float* d_sh) {
  const int64 row = listed_row(rows, count, length);
  if (row < 0) return;
  const Stored<float> at = load_stored(means, scales, quats, opacities, row);
  const auto curvature = load_row<Curvature<float>>(curvatures, thread_index());
  with_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    float of_sh[3 * K];
    const Stored<float> d =
        gauss_newton_diagonal<K>(raster, at, sh + row * sh_width, curvature, of_sh);
    add_row(d_means, row, d.mean);
    add_row(d_scales, row, d.log_scale);
    add_row(d_quats, row, d.quat);
    d_opacities[row] += d.opacity_logit;
    IMPASTO_UNROLL
    for (int i = 0; i < 3 * K; ++i) d_sh[row * sh_width + i] += of_sh[i];
  });
}
