// Splitting matrices and their eigenpairs, a Gaussian to a thread.
#include "device.h"

#include "splitting.h"

using namespace impasto;

IMPASTO_KERNEL(256)
splitting_add(const float* means, int64 length, const int64* rows, int64 count,
              RasterSettings raster, const float* splats, const float* d_splats, float* totals) {
  const int64 row = listed_row(rows, count, length);
  if (row < 0) return;
  auto total = load_row<Symmetric<3, float>>(totals, row);
  add_splitting(raster, load_row<Vec3<float>>(means, row),
                load_row<Splat<float>>(splats, thread_index()),
                load_row<Splat<float>>(d_splats, thread_index(), kSplatGradientWidth), total);
  store_row(totals, row, total);
}

IMPASTO_KERNEL(256)
least_eigenpairs(const float* matrices, int64 count, float* pairs) {
  const int64 i = thread_index();
  if (i < count) store_row(pairs, i, least_eigenpair(load_row<Symmetric<3, float>>(matrices, i)));
}
