// Gauss-Newton's products with the Jacobian of projection, with one Gaussian in each lane.
#include "methods/kernels.h"
#include "parallel.h"
#include "splat/gaussian_batch.h"

#include "math/projection_curvature.h"

namespace impasto {
namespace {

IMPASTO_INLINE Stored<Floats> load_stored(const GaussianArrays& from, const Batch& rows) {
  return {load_rows<Vec3<Floats>>(from.means, rows), load_rows<Vec3<Floats>>(from.shapes, rows),
          load_rows<Quat<Floats>>(from.quats, rows), load_rows<Floats>(from.opacities, rows)};
}

}  // namespace

void project_tangent(const GaussianArrays& gaussians, RowList visible, const RasterSettings& raster,
                     int degree, const GaussianArrays& changes, float* splat_changes, int threads) {
  with_sh_count(degree, [&](auto k) {
    constexpr int K = k.value;
    parallel_batches(threads, visible.count, [&](const Batch& places) {
      const Batch rows = places.through(visible.rows);
      for (const GaussianArrays* arrays : {&gaussians, &changes})
        prefetch_rows(arrays->sh, arrays->sh_width, 3 * K, visible.rows, places.row[0] + kLanes,
                      visible.count);
      Floats sh[3 * K], sh_change[3 * K];
      load_columns<3 * K>(gaussians.sh, gaussians.sh_width, rows, sh);
      load_columns<3 * K>(changes.sh, changes.sh_width, rows, sh_change);
      store_rows(splat_changes, places,
                 splat_change<K>(raster, load_stored(gaussians, rows), sh,
                                 load_stored(changes, rows), sh_change));
    });
  });
}

void project_diagonal_add(const GaussianArrays& gaussians, RowList visible,
                          const RasterSettings& raster, int degree, const float* curvatures,
                          const GaussianArrays& totals, int threads) {
  with_sh_count(degree, [&](auto k) {
    constexpr int K = k.value;
    parallel_batches(threads, visible.count, [&](const Batch& places) {
      const Batch rows = places.through(visible.rows), lanes(0, places.size);
      Floats sh[3 * K], sh_diagonal[3 * K];
      load_columns<3 * K>(gaussians.sh, gaussians.sh_width, rows, sh);
      const Stored<Floats> diagonal =
          gauss_newton_diagonal<K>(raster, load_stored(gaussians, rows), sh,
                                   load_rows<Curvature<Floats>>(curvatures, places), sh_diagonal);
      StagedRows<K> staged;
      store_rows(staged.means, lanes, diagonal.mean);
      store_rows(staged.scales, lanes, diagonal.log_scale);
      store_rows(staged.quats, lanes, diagonal.quat);
      store_rows(staged.opacities, lanes, diagonal.opacity_logit);
      store_columns<3 * K>(staged.sh, 3 * K, lanes, sh_diagonal);
      staged.add_to(totals, rows);
    });
  });
}

}  // namespace impasto
