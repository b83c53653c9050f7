// Adam on a list of rows. Wide rows fill vectors by themselves; what is left of them, and narrow
// rows, are stepped a row to a lane.
#include "parallel.h"
#include "rows.h"
#include "splat/kernels.h"

namespace impasto {
namespace {

template <int kCount>
IMPASTO_INLINE void step_columns(const AdamArrays& p, int column, const Batch& rows,
                                 const float* gradients, const Batch& places) {
  Floats value[kCount], first[kCount], second[kCount], gradient[kCount];
  load_columns<kCount>(p.values + column, p.stride, rows, value);
  load_columns<kCount>(p.first + column, p.stride, rows, first);
  load_columns<kCount>(p.second + column, p.stride, rows, second);
  load_columns<kCount>(gradients + column, p.width, places, gradient);
  for (int i = 0; i < kCount; ++i)
    adam_update<Floats>(value[i], first[i], second[i], gradient[i], p.rates[column + i], p.betas);
  store_columns<kCount>(p.values + column, p.stride, rows, value);
  store_columns<kCount>(p.first + column, p.stride, rows, first);
  store_columns<kCount>(p.second + column, p.stride, rows, second);
}

}  // namespace

void adam_batch(AdamArrays p, const Batch& rows, const float* gradients, const Batch& places) {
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
  for (; column + 4 <= p.width; column += 4) step_columns<4>(p, column, rows, gradients, places);
  if (p.width - column == 3) return step_columns<3>(p, column, rows, gradients, places);
  for (; column < p.width; ++column) step_columns<1>(p, column, rows, gradients, places);
}

void adam(const AdamArrays& parameter, RowList rows, const float* gradients, int threads) {
  parallel_batches(threads, rows.count, [&](const Batch& places) {
    adam_batch(parameter, places.through(rows.rows), gradients, places);
  });
}

}  // namespace impasto
