// Time slices and their backward pass, a Gaussian to a thread.
#include "device.h"

#include "slicing.h"

using namespace impasto;

namespace {

IMPASTO_INLINE Moving<float> load_moving(const float* means, const float* scales,
                                         const float* rotors, const float* logits, int64 row) {
  return {load_row<Vec4<float>>(means, row), load_row<Vec4<float>>(scales, row),
          load_row<Rotor<float>>(rotors, row), logits[row]};
}

}  // namespace

// Rows that are not alive get no opacity, and nothing else.
IMPASTO_KERNEL(128)
slice(const float* means, const float* scales, const float* rotors, const float* logits,
      int64 length, float time, float* places, float* factors, float* opacities,
      float* velocities) {
  const int64 row = thread_index();
  if (row >= length) return;
  opacities[row] = 0.f;
  if (!may_be_alive(means[4 * row + 3], load_row<Vec4<float>>(scales, row), time)) return;
  const Slice<float> now(load_moving(means, scales, rotors, logits, row), time);
  if (!(now.gaussian.opacity > kLeastAlpha)) return;
  store_row(places, row, now.gaussian.mean);
  store_row(factors, row, now.gaussian.factor);
  store_row(velocities, row, now.velocity);
  opacities[row] = now.gaussian.opacity;
}

IMPASTO_KERNEL(128)
slice_backward(const float* means, const float* scales, const float* rotors, const float* logits,
               int64 length, float time, const int64* rows, int64 count, const float* d_places,
               const float* d_factors, const float* d_opacities, const float* d_velocities,
               float* d_means, float* d_scales, float* d_rotors, float* d_logits) {
  const int64 row = listed_row(rows, count, length), i = thread_index();
  if (row < 0) return;
  const Moving<float> d = Slice<float>(load_moving(means, scales, rotors, logits, row), time)
                              .backward({load_row<Vec3<float>>(d_places, i),
                                         load_row<Mat3<float>>(d_factors, i), d_opacities[i]},
                                        load_row<Vec3<float>>(d_velocities, i));
  store_row(d_means, i, d.mean);
  store_row(d_scales, i, d.log_scale);
  store_row(d_rotors, i, d.rotor);
  d_logits[i] = d.opacity_logit;
}
