// A photo as the loss takes it, a pixel to a thread.
#include "device.h"

#include "splat.h"
#include "target.h"

using namespace impasto;

namespace {

struct ChannelSums {
  BlockSum<float, 256> red, green, blue;
};

}  // namespace

// `alpha` and `mask` may be null.
IMPASTO_KERNEL(256)
photo_target(const float* image, const byte* pixels, const byte* alpha, const byte* mask,
             int64 count, TargetSettings settings, float* target) {
  const int64 i = thread_index();
  if (i >= count) return;
  IMPASTO_UNROLL
  for (int c = 0; c < 3; ++c)
    target[c * count + i] = target_value(
        image[c * count + i], float(pixels[c * count + i]), alpha ? float(alpha[i]) : 255.f,
        !mask || mask[i], settings.gains[c], settings.background[c], settings.clipped);
}

// The sum over splats of each channel's colour times its gradient. `sums` starts as zeros.
IMPASTO_KERNEL(256)
gain_gradient(const float* splats, const float* d_splats, int64 count, float* sums) {
  Vec3<float> mine{};
  for (int64 i = thread_index(); i < count; i += int64(gridDim.x) * blockDim.x)
    mine = mine + load_row<Splat<float>>(splats, i).colour *
                      load_row<SplatGradient<float>>(d_splats, i).splat.colour;
  IMPASTO_SHARED(ChannelSums, block);
  const float totals[] = {block.red.of(mine.x), block.green.of(mine.y), block.blue.of(mine.z)};
  if (threadIdx.x > 0) return;
  IMPASTO_UNROLL
  for (int channel = 0; channel < 3; ++channel) atomicAdd(sums + channel, totals[channel]);
}
