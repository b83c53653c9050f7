// Splitting matrices and their eigenpairs, with one Gaussian in each lane.
#include "methods/kernels.h"
#include "parallel.h"

#include "math/splitting.h"

namespace impasto {

void splitting_add(const float* means, RowList visible, const RasterSettings& raster,
                   const float* splats, const float* d_splats, float* totals, int threads) {
  parallel_batches(threads, visible.count, [&](const Batch& places) {
    const Batch rows = places.through(visible.rows);
    auto total = load_rows<Symmetric<3, Floats>>(totals, rows);
    add_splitting(raster, load_rows<Vec3<Floats>>(means, rows),
                  load_rows<Splat<Floats>>(splats, places),
                  load_rows<Splat<Floats>>(d_splats, places, kSplatGradientWidth), total);
    store_rows(totals, rows, total);
  });
}

void least_eigenpairs(const float* matrices, int64_t count, float* pairs, int threads) {
  parallel_batches(threads, count, [&](const Batch& rows) {
    store_rows(pairs, rows, least_eigenpair(load_rows<Symmetric<3, Floats>>(matrices, rows)));
  });
}

}  // namespace impasto
