// Every array's type, shape and row numbers are checked with these, so that no call from Python can
// make a kernel leave its memory.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <stdexcept>
#include <string>

#include "kernels.h"

namespace nb = nanobind;

namespace impasto {

using Array = nb::ndarray<nb::device::cpu>;
using MaybeArray = std::optional<Array>;
using Arrays = std::vector<Array>;
using Colour = std::array<float, 3>;
using LensValues = std::array<float, sizeof(Lens) / sizeof(float)>;

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

inline int64_t length(const Array& array, size_t axis = 0) {
  return axis < array.ndim() ? int64_t(array.shape(axis)) : 0;
}

template <class T = float>
T* data(const Array& array, const char* name, std::initializer_list<int64_t> shape) {
  bool fits = array.dtype() == nb::dtype<T>() && array.ndim() == shape.size();
  int64_t stride = 1;
  for (size_t axis = shape.size(); fits && axis-- > 0; stride *= length(array, axis))
    fits = length(array, axis) == shape.begin()[axis] &&
           (array.stride(axis) == stride || length(array, axis) == 1 || array.size() == 0);
  if (fits) return static_cast<T*>(array.data());
  std::string sizes;
  for (int64_t size : shape) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  const char* types[] = {"uint8", "int16", "float32", "int64"};
  const char* type = types[std::countr_zero(sizeof(T))];
  throw std::invalid_argument(std::string(name) + " must be " + type + " of shape [" + sizes +
                              "], and contiguous");
}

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

void define_method_kernels(nb::module_& m);
void define_field_kernels(nb::module_& m);

}  // namespace impasto
