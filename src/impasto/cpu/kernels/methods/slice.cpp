// Time slices and their backward pass, with one Gaussian in each lane.
#include <numeric>

#include "methods/kernels.h"
#include "parallel.h"

#include "math/slicing.h"

namespace impasto {
namespace {

constexpr int64_t kChunk = 2048;

IMPASTO_INLINE Moving<Floats> load_moving(const MovingArrays& from, const Batch& rows) {
  return {load_rows<Vec4<Floats>>(from.means, rows), load_rows<Vec4<Floats>>(from.log_scales, rows),
          load_rows<Rotor<Floats>>(from.rotors, rows), load_rows<Floats>(from.opacities, rows)};
}

// Slices the rows from `first` up to `end` that are alive, lists them, and returns how many.
int64_t slice_rows(const MovingArrays& moving, int64_t first, int64_t end, float time,
                   const SliceArrays& slices, int64_t* alive) {
  std::fill(slices.opacities + first, slices.opacities + end, 0.f);
  int64_t candidates[kChunk], listed = 0, kept = 0;
  for (; first < end; first += kLanes) {
    const Batch rows(first, end);
    const Mask near = may_be_alive(load_rows<Vec4<Floats>>(moving.means, rows).time(),
                                   load_rows<Vec4<Floats>>(moving.log_scales, rows), Floats(time));
    listed += list_rows(rows, near, candidates + listed);
  }
  for (first = 0; first < listed; first += kLanes) {
    const Batch rows = Batch(first, listed).through(candidates);
    const Slice<Floats> slice(load_moving(moving, rows), time);
    const Mask drawn = slice.gaussian.opacity > kLeastAlpha;
    store_rows(slices.means, rows, slice.gaussian.mean);
    store_rows(slices.factors, rows, slice.gaussian.factor);
    store_rows(slices.opacities, rows, select(drawn, slice.gaussian.opacity, 0.f));
    store_rows(slices.velocities, rows, slice.velocity);
    kept += list_rows(rows, drawn, alive + kept);
  }
  return kept;
}

}  // namespace

int64_t slice(const MovingArrays& moving, float time, const SliceArrays& slices, int64_t* alive,
              int threads) {
  std::vector<int64_t> counts(divide_up(moving.count, kChunk));
  parallel_chunks(threads, moving.count, kChunk, [&](int64_t chunk, int64_t first, int64_t end) {
    counts[chunk] = slice_rows(moving, first, end, time, slices, alive + first);
  });
  int64_t total = 0;
  for (int64_t first = 0; const int64_t count : counts) {
    std::memmove(alive + total, alive + first, count * sizeof *alive);
    total += count;
    first += kChunk;
  }
  return total;
}

void slice_backward(const MovingArrays& moving, float time, RowList alive, const SliceArrays& d,
                    const MovingArrays& gradients, int threads) {
  parallel_batches(threads, alive.count, [&](const Batch& places) {
    const Slice<Floats> slice(load_moving(moving, places.through(alive.rows)), time);
    const Moving<Floats> gradient = slice.backward(
        {load_rows<Vec3<Floats>>(d.means, places), load_rows<Mat3<Floats>>(d.factors, places),
         load_rows<Floats>(d.opacities, places)},
        load_rows<Vec3<Floats>>(d.velocities, places));
    store_rows(gradients.means, places, gradient.mean);
    store_rows(gradients.log_scales, places, gradient.log_scale);
    store_rows(gradients.rotors, places, gradient.rotor);
    store_rows(gradients.opacities, places, gradient.opacity_logit);
  });
}

}  // namespace impasto
