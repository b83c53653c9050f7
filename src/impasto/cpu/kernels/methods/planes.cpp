// Gaussians' planes, with one in each lane; and each pixel's median splat, a tile to a task.
#include "methods/kernels.h"
#include "parallel.h"
#include "splat/gaussian_batch.h"
#include "splat/tile.h"

#include "math/planes.h"

namespace impasto {
namespace {

template <class Record>
IMPASTO_INLINE void add_rows(float* totals, const Batch& places, Record terms) {
  const auto old = load_rows<Record>(totals, places);
  for (int i = 0; i < kColumnsOf<Record>; ++i)
    columns_of(terms)[i] = columns_of(terms)[i] + columns_of(old)[i];
  store_rows(totals, places, terms);
}

}  // namespace

void project_planes(const GaussianArrays& gaussians, RowList visible, const RasterSettings& raster,
                    float* planes, int threads) {
  parallel_batches(threads, visible.count, [&](const Batch& places) {
    const auto source = load_gaussians(gaussians, places.through(visible.rows));
    store_rows(planes, places, PlaneProjection(raster, source.gaussian).plane(raster));
  });
}

void project_planes_backward_add(const GaussianArrays& gaussians, RowList visible,
                                 const RasterSettings& raster, const float* d_planes,
                                 const GaussianArrays& gradients, int threads) {
  parallel_batches(threads, visible.count, [&](const Batch& places) {
    const auto source = load_gaussians(gaussians, places.through(visible.rows));
    const auto d = PlaneProjection(raster, source.gaussian)
                       .backward(raster, load_rows<Plane<Floats>>(d_planes, places));
    add_rows(gradients.means, places, d.mean);
    add_rows(gradients.shapes, places, source.scale_gradient(d));
    add_rows(gradients.quats, places, source.quat_gradient(d));
  });
}

void median_splats(const float* splats, const Tiles& tiles, int32_t* found, int threads) {
  // A plane holds the bits of whole numbers here, which are only selected and copied.
  const auto bits = [](int32_t number) { return Floats(RawFloats(Ints{} + number)); };
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t task) {
    const Tile tile(tiles, tiles.busiest_first[task]);
    TilePlane transmittance, median;
    median.fill(bits(-1));
    tile.walk(splats, transmittance, [&](const Tile::Intersection& isect) {
      isect.for_each_vector([&](int i, const Sample<Floats>& sample) {
        median[i] = select(passes_median(sample, transmittance[i]), bits(isect.splat), median[i]);
      });
    });
    tile.write(median, reinterpret_cast<float*>(found));
  });
}

}  // namespace impasto
