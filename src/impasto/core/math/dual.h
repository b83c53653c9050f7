// Dual numbers: a value with its derivative along one direction. They compare by value.
#pragma once

#include "scalar.h"

namespace impasto {

template <class S>
struct Dual {
  S value, slope;

  Dual() = default;
  IMPASTO_INLINE Dual(float constant) : value(constant), slope(0.f) {}
  IMPASTO_INLINE Dual(S value, S slope) : value(value), slope(slope) {}

  IMPASTO_INLINE Dual operator-() const { return {-value, -slope}; }
  IMPASTO_INLINE Dual operator+(Dual b) const { return {value + b.value, slope + b.slope}; }
  IMPASTO_INLINE Dual operator-(Dual b) const { return {value - b.value, slope - b.slope}; }
  IMPASTO_INLINE Dual operator+(float b) const { return {value + b, slope}; }
  IMPASTO_INLINE Dual operator-(float b) const { return {value - b, slope}; }
  IMPASTO_INLINE Dual operator*(float b) const { return {value * b, slope * b}; }
  IMPASTO_INLINE Dual operator*(Dual b) const {
    return {value * b.value, value * b.slope + slope * b.value};
  }
  IMPASTO_INLINE auto operator<(float b) const { return value < b; }
  IMPASTO_INLINE auto operator>(float b) const { return value > b; }
};

template <class S>
IMPASTO_INLINE Dual<S> operator+(float a, Dual<S> b) {
  return b + a;
}

template <class S>
IMPASTO_INLINE Dual<S> operator-(float a, Dual<S> b) {
  return -b + a;
}

template <class S>
IMPASTO_INLINE Dual<S> operator*(float a, Dual<S> b) {
  return b * a;
}

template <class S>
IMPASTO_INLINE Dual<S> operator/(float a, Dual<S> b) {
  const S inverse = 1.f / b.value, value = a * inverse;
  return {value, -value * inverse * b.slope};
}

template <class Mask, class S>
IMPASTO_INLINE Dual<S> select(Mask mask, Dual<S> a, Dual<S> b) {
  return {select(mask, a.value, b.value), select(mask, a.slope, b.slope)};
}

template <class S>
IMPASTO_INLINE Dual<S> minimum(Dual<S> a, Dual<S> b) {
  return select(a.value < b.value, a, b);
}

template <class S>
IMPASTO_INLINE Dual<S> maximum(Dual<S> a, Dual<S> b) {
  return select(a.value > b.value, a, b);
}

template <class S>
IMPASTO_INLINE Dual<S> absolute(Dual<S> a) {
  return select(a < 0.f, -a, a);
}

template <class S>
IMPASTO_INLINE Dual<S> square_root(Dual<S> a) {
  const S root = square_root(a.value);
  return {root, 0.5f * a.slope / root};
}

template <class S>
IMPASTO_INLINE Dual<S> power_of_two(Dual<S> a) {
  const S power = power_of_two(a.value);
  return {power, kLn2 * power * a.slope};
}

}  // namespace impasto
