// Adam on a list of rows. Wide rows fill vectors by themselves; what is left of them, and narrow
// rows, are stepped a row to a lane.
#include "parallel.h"
#include "splat/adam_step.h"

namespace impasto {
namespace {

template <int kCount>
IMPASTO_INLINE void step_stored(const AdamArrays& p, int column, const Batch& rows,
                                const float* gradients, const Batch& places) {
  Floats value[kCount], gradient[kCount];
  load_columns<kCount>(p.values + column, p.stride, rows, value);
  load_columns<kCount>(gradients + column, p.width, places, gradient);
  step_columns<kCount>(p, column, rows, value, gradient);
  store_columns<kCount>(p.values + column, p.stride, rows, value);
}

void pooled_batch(const AdamArrays& p, const Batch& rows, const float* gradients,
                  const Batch& places) {
  const int whole = kUnpooled + (p.width - kUnpooled) / 4 * 4;
  Floats value[kUnpooled], gradient[4], squares = 0.f;
  for (int column = kUnpooled; column < whole; column += 4) {
    load_columns<4>(gradients + column, p.width, places, gradient);
    for (const Floats g : gradient) squares = squares + g * g;
  }
  for (int column = whole; column < p.width; ++column) {
    load_columns<1>(gradients + column, p.width, places, gradient);
    squares = squares + gradient[0] * gradient[0];
  }
  load_columns<kUnpooled>(p.values, p.stride, rows, value);
  load_columns<kUnpooled>(gradients, p.width, places, gradient);
  const Floats factors = step_pooled(p, rows, value, gradient, squares);
  store_columns<kUnpooled>(p.values, p.stride, rows, value);
  for (int lane = 0; lane < rows.size; ++lane) {
    float* __restrict values = p.values + rows.row[lane] * p.stride;
    const float *own = gradients + places.row[lane] * p.width, factor = factors[lane];
    for (int i = kUnpooled; i < p.width; ++i) values[i] -= factor * (p.rates[i] * own[i]);
  }
}

}  // namespace

void adam_batch(AdamArrays p, const Batch& rows, const float* gradients, const Batch& places) {
  if (p.pooled) return pooled_batch(p, rows, gradients, places);
  int column = p.width / kLanes * kLanes;
  for (int lane = 0; column && lane < rows.size; ++lane) {
    for (int i = 0; i < column; i += kLanes) {
      const int64_t at = rows.row[lane] * p.stride + i;
      Floats value = load(p.values + at), first = load(p.first + at), second = load(p.second + at);
      adam_update(value, first, second, load(gradients + places.row[lane] * p.width + i),
                  load(p.rates + i), p.betas);
      store(p.values + at, value);
      store(p.first + at, first);
      store(p.second + at, second);
    }
  }
  for (; column + 4 <= p.width; column += 4) step_stored<4>(p, column, rows, gradients, places);
  if (p.width - column == 3) return step_stored<3>(p, column, rows, gradients, places);
  for (; column < p.width; ++column) step_stored<1>(p, column, rows, gradients, places);
}

void adam(const AdamArrays& parameter, RowList rows, const float* gradients, int threads) {
  parallel_batches(threads, rows.count, [&](const Batch& places) {
    adam_batch(parameter, places.through(rows.rows), gradients, places);
  });
}

}  // namespace impasto
