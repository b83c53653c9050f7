// The overdraw penalty, a splat to a thread.
#include "device.h"

#include "overdraw.h"

using namespace impasto;

IMPASTO_KERNEL(256)
overdraw_backward_add(const float* splats, int64 count, float weight, float largest_area,
                      float* d_splats) {
  const int64 i = thread_index();
  if (i >= count) return;
  auto d = load_row<SplatGradient<float>>(d_splats, i);
  add_overdraw_gradient(load_row<Splat<float>>(splats, i), weight, largest_area, d.splat);
  store_row(d_splats, i, d);
}
