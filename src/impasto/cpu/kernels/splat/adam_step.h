// Adam on one batch of rows.
#pragma once

#include "rows.h"
#include "splat/kernels.h"

namespace impasto {

// Steps kCount columns from `column` on, with a row in each lane. `value` is left unstored.
template <int kCount>
IMPASTO_INLINE void step_columns(const AdamArrays& p, int column, const Batch& rows, Floats* value,
                                 const Floats* gradient) {
  Floats first[kCount], second[kCount];
  load_columns<kCount>(p.first + column, p.stride, rows, first);
  load_columns<kCount>(p.second + column, p.stride, rows, second);
  IMPASTO_UNROLL
  for (int i = 0; i < kCount; ++i)
    adam_update<Floats>(value[i], first[i], second[i], gradient[i], p.rates[column + i], p.betas);
  store_columns<kCount>(p.first + column, p.stride, rows, first);
  store_columns<kCount>(p.second + column, p.stride, rows, second);
}

// The same for the unpooled columns of pooled moments. Returns the others' `pooled_factor`.
IMPASTO_INLINE Floats step_pooled(const AdamArrays& p, const Batch& rows, Floats* value,
                                  const Floats* gradient, Floats squares) {
  Floats first[kPooledWidth], second[kPooledWidth];
  load_columns<kPooledWidth>(p.first, kPooledWidth, rows, first);
  load_columns<kPooledWidth>(p.second, kPooledWidth, rows, second);
  IMPASTO_UNROLL
  for (int i = 0; i < kUnpooled; ++i)
    adam_update<Floats>(value[i], first[i], second[i], gradient[i], p.rates[i], p.betas);
  const Floats factor = pooled_factor(second[kUnpooled], squares, p.width, p.betas);
  store_columns<kPooledWidth>(p.first, kPooledWidth, rows, first);
  store_columns<kPooledWidth>(p.second, kPooledWidth, rows, second);
  return factor;
}

// Steps the rows in place. Their gradients stand at `places`.
void adam_batch(AdamArrays parameter, const Batch& rows, const float* gradients,
                const Batch& places);

}  // namespace impasto
