// Dual numbers: a value with its derivative along one direction. Enough for polynomials.
#pragma once

namespace impasto {

template <class S>
struct Dual {
  S value, slope;
};

template <class S>
IMPASTO_INLINE Dual<S> operator-(Dual<S> a, Dual<S> b) {
  return {a.value - b.value, a.slope - b.slope};
}

template <class S>
IMPASTO_INLINE Dual<S> operator-(Dual<S> a, float b) {
  return {a.value - b, a.slope};
}

template <class S>
IMPASTO_INLINE Dual<S> operator*(Dual<S> a, Dual<S> b) {
  return {a.value * b.value, a.value * b.slope + a.slope * b.value};
}

template <class S>
IMPASTO_INLINE Dual<S> operator*(float a, Dual<S> b) {
  return {a * b.value, a * b.slope};
}

}  // namespace impasto
