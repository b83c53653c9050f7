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
#include <cstdint>
#include <stdexcept>
#include <string>

namespace nb = nanobind;

namespace impasto {

using Array = nb::ndarray<nb::device::cpu>;
using MaybeArray = std::optional<Array>;
using Arrays = std::vector<Array>;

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

}  // namespace impasto
