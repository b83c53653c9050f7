// Gauss-Newton's products with the Jacobian of blending, a tile to a block.
#include "splat/walk_backward.h"

#include "blending_curvature.h"

using namespace impasto;

namespace {

struct Tangents {
  SplatTangent<float> of_slot[kThreads];
};

IMPASTO_INLINE ChangingPixel<float> walk_forward(const float* splats, const float* changes,
                                                 const TileLists& lists, const Pixel& pixel,
                                                 Vec3<float> background, Batch& batch) {
  IMPASTO_SHARED(Tangents, tangents);
  ChangingPixel<float> changing{};
  float transmittance = pixel.first_transmittance(lists);
  const auto begin = [&](int splat) {
    tangents.of_slot[threadIdx.x] =
        tangent_of(load_splat(splats, splat), load_row<Splat<float>>(changes, splat));
  };
  const auto visit = [&](int slot) {
    const Intersection isect = batch.isects[slot];
    const Sample<float> sample = Pixel::sample(isect);
    if (sample.alpha != 0.f)
      changing.add(sample, isect.colour, tangents.of_slot[slot], transmittance);
  };
  walk(splats, pixel, lists.whole(pixel.tile), transmittance, batch, begin, visit);
  changing.finish(background, transmittance);
  return changing;
}

}  // namespace

IMPASTO_KERNEL(256)
blend_tangent(const float* splats, const int64* starts, const int* listed, int width, int top,
              int bottom, float red, float green, float blue, const float* changes, float* change) {
  IMPASTO_SHARED(Batch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixel pixel(lists);
  const auto changing = walk_forward(splats, changes, lists, pixel, {red, green, blue}, batch);
  if (const int64 at = pixel.place(lists); at >= 0) lists.write(change, at, changing.change);
}

// `d_splats` starts as zeros.
IMPASTO_KERNEL(256)
blend_normal(const float* splats, const int64* starts, const int* listed, int width, int top,
             int bottom, float red, float green, float blue, const float* changes,
             const float* weights, float* d_splats) {
  IMPASTO_SHARED(BackwardBatch, shared);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixel pixel(lists);
  const auto changing =
      walk_forward(splats, changes, lists, pixel, {red, green, blue}, shared.batch);
  PixelGradient d{};
  if (const int64 at = pixel.place(lists); at >= 0)
    d.colour = lists.read(weights, at) * changing.change;
  walk_backward(splats, pixel, lists.whole(pixel.tile), pixel.first_transmittance(lists),
                dot(d.colour, changing.colour), d, false, shared, d_splats);
}

// `curvatures` starts as zeros.
IMPASTO_KERNEL(256)
blend_curvature(const float* splats, const int64* starts, const int* listed, int width, int top,
                int bottom, const float* image, const float* weights, float* curvatures) {
  IMPASTO_SHARED(Batch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixel pixel(lists);
  float transmittance = pixel.first_transmittance(lists);
  Vec3<float> behind{}, importance{};
  if (const int64 at = pixel.place(lists); at >= 0)
    behind = lists.read(image, at), importance = lists.read(weights, at);
  const auto term = [&](const Intersection& isect, const Sample<float>& sample) {
    CurvatureMoments<float> sums{};
    sums.add(sample, isect.colour, importance, transmittance, behind);
    return sums.curvature(shape_of(isect.falloff));
  };
  sum_over_pixels<triangular(kCurvedColumns)>(splats, pixel, lists.whole(pixel.tile), transmittance,
                                              batch, curvatures, term);
}
