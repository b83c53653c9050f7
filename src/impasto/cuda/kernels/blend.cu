// Compositing and its backward pass, a tile to a block.
#include "walk.h"

using namespace impasto;

namespace {

struct ForwardBatch {
  Stroke strokes[kThreads];
};

}  // namespace

// `depth` may be null.
IMPASTO_KERNEL(64)
blend(const float* splats, const int64* starts, const int* listed, int width, int top, int bottom,
      float red, float green, float blue, float* colour, float* alpha, float* depth) {
  IMPASTO_SHARED(ForwardBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  float light[kPixels], depths[kPixels] = {};
  Vec3<float> colours[kPixels] = {};
  pixels.light_up(lists, light);

  const auto paint = [&](int i) {
    const Stroke stroke = batch.strokes[i];
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      const float weight = stroke.brush.sample(Pixels::x(k), Pixels::y(k)).alpha * light[k];
      light[k] -= weight;
      colours[k] = colours[k] + weight * stroke.colour;
      depths[k] += weight * stroke.depth;
    }
  };
  walk(splats, lists, pixels, light, batch.strokes, [](int) {}, paint, [](int) {});

  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    lists.write(colour, at, colours[k] + light[k] * Vec3<float>{red, green, blue});
    alpha[at] = 1.f - light[k];
    if (depth) depth[at] = depths[k];
  }
}

// `d_alpha` and `d_depth` may be null. `d_splats` starts as zeros.
IMPASTO_KERNEL(64)
blend_backward(const float* splats, const int64* starts, const int* listed, int width, int top,
               int bottom, const float* colour, const float* alpha, const float* depth,
               const float* d_colour, const float* d_alpha, const float* d_depth, int absgrad,
               float* d_splats) {
  IMPASTO_SHARED(BackwardBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  PixelGradients d{};
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    d.colour[k] = lists.read(d_colour, at);
    d.behind[k] = dot(d.colour[k], lists.read(colour, at));
    // Alpha is 1 less what light is left: it acts as a background of −1 behind splats of 0.
    if (d_alpha) d.behind[k] += (alpha[at] - 1.f) * d_alpha[at];
    if (d_depth) d.behind[k] += depth[at] * (d.depth[k] = d_depth[at]);
  }
  walk_backward(splats, lists, pixels, d, absgrad, batch, d_splats);
}
