// A photo as the loss takes it, a pixel to a thread.
#include "device.h"

#include "target.h"

using namespace impasto;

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
