// Ray marching, with consecutive steps of one ray in the lanes.
#include "field/kernels.h"
#include "parallel.h"

#include "math/marching.h"

namespace impasto {
namespace {

constexpr int kRaysAChunk = 128;

// Returns how many samples it wrote.
int march_ray(const float* row, const MarchingGrid& grid, int most, float* points, float* spans,
              float& resume) {
  const Ray<Floats> ray{{row[0], row[1], row[2]}, {row[3], row[4], row[5]}, row[6], row[7], row[8]};
  const RayMarcher<Floats> marcher(ray, grid.step, grid.shell);
  const int end = int(std::ceil(marcher.steps_to(ray.end)[0]));
  int count = 0;
  resume = row[8];
  for (int first = int(std::ceil(marcher.steps_to(ray.begin)[0])); first < end; first += kLanes) {
    const Floats k = float(first) + lane_numbers();
    const Vec3<Floats> point = marcher.point(k);
    const Words voxel = voxel_of(point, grid.side);
    int strides[kLanes], any = 0;
    IMPASTO_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) any |= strides[lane] = grid.strides[voxel[lane]];
    if (!any) continue;
    const Floats distance = marcher.distance(k);
    for (int lane = 0; lane < std::min(kLanes, end - first); ++lane) {
      points[3 * count] = point.x[lane];
      points[3 * count + 1] = point.y[lane];
      points[3 * count + 2] = point.z[lane];
      spans[2 * count] = distance[lane];
      spans[2 * count + 1] = float(strides[lane]) * grid.step;
      count += is_sampled(first + lane, strides[lane]);
      if (count == most) {
        resume = distance[lane] + 0.5f * grid.step;
        return count;
      }
    }
  }
  return count;
}

}  // namespace

// Each chunk of rays fills the start of its own room; the chunks are then moved together.
void march(const float* rays, const MarchingGrid& grid, int most, const SampleArrays& samples,
           float* resume, int threads) {
  parallel_chunks(threads, samples.rays, kRaysAChunk, [&](int64_t, int64_t first, int64_t end) {
    for (int64_t ray = first, at = first * most; ray < end; ++ray) {
      at += samples.starts[ray + 1] =
          march_ray(rays + ray * kRayWidth, grid, most, samples.points + 3 * at,
                    samples.spans + 2 * at, resume[ray]);
    }
  });
  samples.starts[0] = 0;
  for (int64_t first = 0; first < samples.rays; first += kRaysAChunk) {
    const int64_t end = std::min(first + kRaysAChunk, samples.rays), to = samples.starts[first];
    for (int64_t ray = first; ray < end; ++ray) samples.starts[ray + 1] += samples.starts[ray];
    const size_t bytes = (samples.starts[end] - to) * sizeof(float);
    std::memmove(samples.points + 3 * to, samples.points + 3 * first * most, 3 * bytes);
    std::memmove(samples.spans + 2 * to, samples.spans + 2 * first * most, 2 * bytes);
  }
}

}  // namespace impasto
