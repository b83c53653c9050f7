// Ray marching, a ray to a thread. It runs twice: to count each ray's samples, then to write them.
#include "device.h"

#include "marching.h"

using namespace impasto;

// With no `starts`, it writes `resume`, and `counts` after a first entry of zero.
IMPASTO_KERNEL(256)
march(const float* rays, int64 count, const byte* strides, int side, float step, float shell,
      int most, const int64* starts, int64* counts, float* resume, float* points, float* spans) {
  const int64 i = thread_index();
  if (i == 0 && !starts) counts[0] = 0;
  if (i >= count) return;
  const RayMarcher<float> marcher(load_row<Ray<float>>(rays, i), step, shell);
  const int end = int(ceilf(marcher.steps_to(marcher.ray.end)));
  if (starts) {
    most = int(starts[i + 1] - starts[i]);
    points += 3 * starts[i], spans += 2 * starts[i];
  }
  int found = 0, k = int(ceilf(marcher.steps_to(marcher.ray.begin)));
  for (; k < end && found < most; ++k) {
    const Vec3<float> point = marcher.point(float(k));
    const int stride = strides[voxel_of(point, side)];
    if (!is_sampled(k, stride)) continue;
    if (starts) {
      store_row(points, found, point);
      store_row(spans, found, Span<float>{marcher.distance(float(k)), stride * step});
    }
    ++found;
  }
  if (starts) return;
  counts[i + 1] = found;
  resume[i] = found == most ? marcher.distance(float(k - 1)) + 0.5f * step : marcher.ray.end;
}
