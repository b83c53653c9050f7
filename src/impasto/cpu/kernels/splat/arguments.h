// Checked views of the arrays that the splat kernels take from Python.
#pragma once

#include "checks.h"
#include "splat/kernels.h"

namespace impasto {

using Colour = std::array<float, 3>;
using RasterValues = std::array<float, sizeof(RasterSettings) / sizeof(float)>;

inline GaussianArrays gaussians_of(int form_number, const Arrays& arrays) {
  const auto form = Form(form_number);
  const bool factored = form == Form::kFactored;
  require(arrays.size() == (factored ? 4 : 5), "these Gaussians have the wrong number of arrays");
  const int64_t n = length(arrays[0]), k = length(arrays.back(), 1);
  return {form,
          n,
          data(arrays[0], "means", {n, 3}),
          factored ? data(arrays[1], "factors", {n, 3, 3}) : data(arrays[1], "scales", {n, 3}),
          factored ? nullptr : data(arrays[2], "quats", {n, 4}),
          data(arrays[arrays.size() - 2], "opacities", {n}),
          data(arrays.back(), "sh", {n, k, 3}),
          int(3 * k)};
}

inline int sh_width(const GaussianArrays& gaussians, int degree) {
  require(degree >= 0 && degree <= 3, "the SH degree must be 0, 1, 2 or 3");
  const int width = 3 * (degree + 1) * (degree + 1);
  require(width <= gaussians.sh_width, "sh has too few coefficients for this degree");
  return width;
}

inline RowList rows_of(const MaybeArray& array, int64_t limit) {
  if (!array) return {nullptr, limit};
  const RowList list{data<int64_t>(*array, "rows", {length(*array)}), length(*array)};
  int64_t faults = 0;  // negative if any row is out of range or out of order
  for (int64_t i = 1; i < list.count; ++i)
    faults |= list.rows[i] | int64_t(uint64_t(list.rows[i]) - uint64_t(list.rows[i - 1]) - 1);
  require(
      list.count == 0 || (faults >= 0 && list.rows[0] >= 0 && list.rows[list.count - 1] < limit),
      "rows must be in range and strictly increasing");
  return list;
}

inline const float* splats_of(const Array& splats, const Tiles& tiles) {
  return data(splats, "splats", {tiles.splat_count(), kSplatWidth});
}

}  // namespace impasto
