// Gaussians' planes, one to a thread; and each pixel's median splat, a tile to a block.
#include "splat/gaussians.h"
#include "splat/walk.h"

#include "planes.h"

using namespace impasto;

IMPASTO_KERNEL(256)
project_planes(int form, const float* means, const float* shapes, const float* quats,
               const float* opacities, const float* sh, int64 length, int sh_width,
               const int64* rows, int64 count, RasterSettings raster, float* planes) {
  const int64 row = listed_row(rows, count, length);
  if (row < 0) return;
  const GaussianArrays gaussians{Form(form), means, shapes, quats, opacities, sh, length, sh_width};
  const PlaneProjection<float> projection(raster, gaussians.at(row).gaussian);
  store_row(planes, thread_index(), projection.plane(raster));
}

IMPASTO_KERNEL(256)
project_planes_backward_add(const float* means, const float* shapes, const float* quats,
                            const float* opacities, const float* sh, int64 length, int sh_width,
                            const int64* rows, int64 count, RasterSettings raster,
                            const float* d_planes, float* d_means, float* d_scales,
                            float* d_quats) {
  const int64 row = listed_row(rows, count, length), i = thread_index();
  if (row < 0) return;
  const auto source =
      GaussianArrays{Form::kStored, means, shapes, quats, opacities, sh, length, sh_width}.at(row);
  const auto d = PlaneProjection<float>(raster, source.gaussian)
                     .backward(raster, load_row<Plane<float>>(d_planes, i));
  store_row(d_means, i, load_row<Vec3<float>>(d_means, i) + d.mean);
  store_row(d_scales, i, load_row<Vec3<float>>(d_scales, i) + source.scale_gradient(d));
  const Quat<float> old = load_row<Quat<float>>(d_quats, i), more = source.quat_gradient(d);
  store_row(d_quats, i,
            Quat<float>{old.w + more.w, old.x + more.x, old.y + more.y, old.z + more.z});
}

IMPASTO_KERNEL(256)
median_splats(const float* splats, const int64* starts, const int* listed, int width, int top,
              int bottom, int* found) {
  IMPASTO_SHARED(Batch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixel pixel(lists);
  float transmittance = pixel.first_transmittance(lists);
  int median = -1;
  const auto visit = [&](int slot) {
    const Intersection isect = batch.isects[slot];
    if (passes_median(Pixel::sample(isect), transmittance)) median = isect.splat;
  };
  walk(splats, pixel, lists.whole(pixel.tile), transmittance, batch, [](int) {}, visit);
  if (const int64 at = pixel.place(lists); at >= 0) found[at] = median;
}
