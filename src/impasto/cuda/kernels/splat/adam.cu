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
