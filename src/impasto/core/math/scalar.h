// Small vectors and functions over any scalar S.
//
// Every header in this folder is written once for a GPU thread (S = float), a CPU vector and a
// dual number. So none includes a standard header, and none branches on a value of type S.
// Before including them, a backend defines IMPASTO_INLINE and IMPASTO_UNROLL and, for its S:
//   arithmetic, also with a float on either side; comparisons that give a mask, with &;
//   select(mask, a, b), absolute, square_root, power_of_two and log_two;
//   minimum(a, b) and maximum(a, b), which give b if a is NaN.
#pragma once

namespace impasto {

constexpr float kLog2E = 1.44269504f;
constexpr float kLn2 = 0.693147181f;
constexpr float kLargestFloat = 3.4e38f;

template <int N>
struct Constant {
  static constexpr int value = N;
};

template <class S>
IMPASTO_INLINE S clamp(S x, float low, float high) {
  return minimum(maximum(x, S(low)), S(high));
}

template <class S>
IMPASTO_INLINE auto is_finite(S x) {
  return absolute(x) < kLargestFloat;
}

// The clamp keeps power_of_two within its range; adding x − x lets NaN and infinity through as NaN.
template <class S>
IMPASTO_INLINE S exponential(S x) {
  return power_of_two(clamp(x * kLog2E, -125.f, 125.f)) + (x - x);
}

template <class S>
IMPASTO_INLINE S sigmoid(S x) {
  return 1.f / (1.f + exponential(-x));
}

template <class S>
struct Vec3 {
  S x, y, z;
};

template <class S>
IMPASTO_INLINE Vec3<S> operator+(Vec3<S> a, Vec3<S> b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}

template <class S>
IMPASTO_INLINE Vec3<S> operator-(Vec3<S> a, Vec3<S> b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z};
}

template <class S>
IMPASTO_INLINE Vec3<S> operator*(S scale, Vec3<S> a) {
  return {scale * a.x, scale * a.y, scale * a.z};
}

template <class S>
IMPASTO_INLINE Vec3<S> operator*(Vec3<S> a, Vec3<S> b) {
  return {a.x * b.x, a.y * b.y, a.z * b.z};
}

template <class S>
IMPASTO_INLINE S dot(Vec3<S> a, Vec3<S> b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class S>
IMPASTO_INLINE Vec3<S> cross(Vec3<S> a, Vec3<S> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class Mask, class S>
IMPASTO_INLINE Vec3<S> zero_unless(Mask mask, Vec3<S> a) {
  return {select(mask, a.x, S(0.f)), select(mask, a.y, S(0.f)), select(mask, a.z, S(0.f))};
}

// A 3×3 matrix, by rows.
template <class S>
struct Mat3 {
  Vec3<S> x, y, z;
};

template <class S>
IMPASTO_INLINE Mat3<S> operator+(const Mat3<S>& a, const Mat3<S>& b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}

template <class S>
IMPASTO_INLINE Vec3<S> operator*(const Mat3<S>& m, Vec3<S> v) {
  return {dot(m.x, v), dot(m.y, v), dot(m.z, v)};
}

// The row vector v times m, which is mᵀv.
template <class S>
IMPASTO_INLINE Vec3<S> operator*(Vec3<S> v, const Mat3<S>& m) {
  return v.x * m.x + v.y * m.y + v.z * m.z;
}

template <class S>
IMPASTO_INLINE Mat3<S> outer(Vec3<S> column, Vec3<S> row) {
  return {column.x * row, column.y * row, column.z * row};
}

IMPASTO_INLINE constexpr int triangular(int n) { return n * (n + 1) / 2; }

// A symmetric matrix, as the rows of its lower triangle.
template <int N, class S>
struct Symmetric {
  S packed[N * (N + 1) / 2];

  IMPASTO_INLINE S& operator()(int i, int j) { return packed[place(i, j)]; }
  IMPASTO_INLINE S operator()(int i, int j) const { return packed[place(i, j)]; }

 private:
  static IMPASTO_INLINE int place(int i, int j) {
    return i < j ? triangular(j) + i : triangular(i) + j;
  }
};

}  // namespace impasto
