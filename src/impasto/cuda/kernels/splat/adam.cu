// Adam on a list of rows, a float to a thread so that a warp's accesses fall together.
#include "splat/adam_step.h"

using namespace impasto;

IMPASTO_KERNEL(256)
adam(float* values, float* first, float* second, int64 length, int stride, const int64* rows,
     int64 count, const float* gradients, int width, Rates rates, Betas betas) {
  IMPASTO_SHARED(Rates, shared);
  rates.share(shared);
  __syncthreads();
  const int64 i = thread_index(), place = i / width;
  if (place >= count || rows[place] < 0 || rows[place] >= length) return;
  const int column = int(i - place * width);
  const Parameter parameter{values, first, second};
  const int64 at = rows[place] * stride + column;
  parameter.step(at, parameter.load(at), gradients[i], shared.of_column[column], betas);
}

// Every lane gets the sum.
IMPASTO_INLINE float warp_total(float value) {
  for (int gap = 16; gap > 0; gap /= 2) value += __shfl_xor_sync(kWholeWarp, value, gap);
  return value;
}

// `adam` with pooled moments, a row to a warp.
IMPASTO_KERNEL(256)
adam_pooled(float* values, float* first, float* second, int64 length, int stride, const int64* rows,
            int64 count, const float* gradients, int width, Rates rates, Betas betas) {
  IMPASTO_SHARED(Rates, shared);
  rates.share(shared);
  __syncthreads();
  const int64 place = thread_index() / 32;
  if (place >= count || rows[place] < 0 || rows[place] >= length) return;
  const int64 moment = rows[place] * kPooledWidth + lane();
  float* own = values + rows[place] * stride;
  const float* gradient = gradients + place * width;
  float squares = 0.f, factor = 0.f;
  for (int i = kUnpooled + lane(); i < width; i += 32) squares += gradient[i] * gradient[i];
  squares = warp_total(squares);
  if (lane() < kUnpooled)
    adam_update(own[lane()], first[moment], second[moment], gradient[lane()],
                shared.of_column[lane()], betas);
  if (lane() == kUnpooled) factor = pooled_factor(second[moment], squares, width, betas);
  factor = warp_total(factor);
  for (int i = kUnpooled + lane(); i < width; i += 32)
    own[i] -= factor * (shared.of_column[i] * gradient[i]);
}
