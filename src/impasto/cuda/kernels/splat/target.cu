// A photo as the loss takes it, a pixel to a thread.
#include "device.h"

#include "target.h"

using namespace impasto;

namespace {

struct GainSums {
  BlockSum<float, 256> of_column[4];
};

}  // namespace

// `alpha` and `mask` may be null.
IMPASTO_KERNEL(256)
photo_target(const float* image, const byte* pixels, const byte* alpha, const byte* mask,
             int64 count, TargetSettings settings, float* target) {
  const int64 i = thread_index();
  if (i >= count) return;
  const unsigned width = unsigned(settings.intrinsics.width);
  const float factor = settings.brightening(float(unsigned(i) % width), float(unsigned(i) / width));
  IMPASTO_UNROLL
  for (int c = 0; c < 3; ++c)
    target[c * count + i] = target_value(
        image[c * count + i], float(pixels[c * count + i]), alpha ? float(alpha[i]) : 255.f,
        !mask || mask[i], factor * settings.gains[c], settings.background[c], settings.clipped);
}

// `sums` starts as four zeros.
IMPASTO_KERNEL(256)
gain_gradient(const float* splats, const float* d_splats, int64 count, Intrinsics intrinsics,
              float* sums) {
  GainGradient<float> mine{};
  for (int64 i = thread_index(); i < count; i += int64(gridDim.x) * blockDim.x)
    mine.add(load_row<Splat<float>>(splats, i),
             load_row<SplatGradient<float>>(d_splats, i).splat.colour, intrinsics);
  IMPASTO_SHARED(GainSums, block);
  float columns[4];
  store_row(columns, 0, mine);
  IMPASTO_UNROLL
  for (int i = 0; i < 4; ++i)
    if (const float sum = block.of_column[i].of(columns[i]); threadIdx.x == 0)
      atomicAdd(sums + i, sum);
}
