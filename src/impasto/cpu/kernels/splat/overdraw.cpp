// The overdraw penalty, with one splat in each lane.
#include "parallel.h"
#include "splat/kernels.h"

#include "math/overdraw.h"

namespace impasto {

void overdraw_backward_add(const float* splats, int64_t count, float weight, float largest_area,
                           float* d_splats, int threads) {
  parallel_batches(threads, count, [&](const Batch& rows) {
    auto d = load_rows<Splat<Floats>>(d_splats, rows, kSplatGradientWidth);
    add_overdraw_gradient(load_rows<Splat<Floats>>(splats, rows), weight, largest_area, d);
    store_rows(d_splats, rows, d, kSplatGradientWidth);
  });
}

}  // namespace impasto
