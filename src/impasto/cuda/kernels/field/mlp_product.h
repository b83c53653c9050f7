// A warp's product of two matrices, 16×16 results at a time, to about the precision of a float.
//
// From sm_80 the tensor cores take it. TF32 has only 11 bits, and their error would open and shut
// ReLUs that a float does not. So each factor is split in two, and three products stand for one
// (3xTF32). Earlier tensor cores take only halves, in which gradients underflow,
// so those GPUs multiply floats.
#pragma once

#include "device.h"

namespace impasto {

#ifndef IMPASTO_EMULATED
// Left to itself, the compiler unrolls these loops until the kernels outgrow the instruction cache.
#define IMPASTO_UNROLL_TWICE _Pragma("unroll 2")

constexpr bool has_tensor_cores() { return __CUDA_ARCH__ >= 800; }

IMPASTO_INLINE unsigned to_tf32(float x) {
  unsigned bits = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#endif
  return bits;
}

// C += A·B, where A is 16×8 and B is 8×8. With g = lane / 4 and t = lane % 4, a lane holds
//   of A: (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4);
//   of B: (t, g) and (t + 4, g);
//   of C: (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1).
IMPASTO_INLINE void mma_m16n8k8(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}
#endif

constexpr int kSide = 16;  // of a fragment

// A matrix whose rows are `pitch` floats apart, or its transpose.
template <bool kTransposed>
struct Factor {
  const float* values;
  int pitch;

  IMPASTO_INLINE float operator()(int i, int j) const {
    return kTransposed ? values[j * pitch + i] : values[i * pitch + j];
  }
};

struct alignas(8) Pair {
  float left, right;
};

IMPASTO_INLINE int lane_group() { return threadIdx.x % kWarp / 4; }
IMPASTO_INLINE int lane_in_group() { return threadIdx.x % 4; }

// A lane's part of 16×16 results, as the C of a left and a right mma.
struct Fragment {
  float of[2][4];

  // Calls visit(row, column, pair) for each two that lie side by side.
  template <class Visit>
  IMPASTO_INLINE void each_pair(const Visit& visit) const {
    IMPASTO_UNROLL
    for (int half = 0; half < 2; ++half) {
      IMPASTO_UNROLL
      for (int lower = 0; lower < 2; ++lower)
        visit(lane_group() + 8 * lower, 2 * lane_in_group() + 8 * half,
              Pair{of[half][2 * lower], of[half][2 * lower + 1]});
    }
  }

  IMPASTO_INLINE void operator+=(const Fragment& other) {
    IMPASTO_UNROLL
    for (int i = 0; i < 8; ++i) of[i / 4][i % 4] += other.of[i / 4][i % 4];
  }
};

template <int N>
struct Split {
  unsigned high[N], low[N];

  IMPASTO_INLINE explicit Split(const float (&values)[N]) {
    IMPASTO_UNROLL
    for (int i = 0; i < N; ++i) {
      high[i] = to_tf32(values[i]);
      low[i] = to_tf32(values[i] - __uint_as_float(high[i]));
    }
  }
};

template <bool kA, bool kB>
IMPASTO_INLINE Fragment tensor_product(Factor<kA> a, Factor<kB> b, int depth) {
  // The terms of a sum may come in any order. Where they run down the rows of both factors, a lane
  // takes two neighbours, so that a pitch of 4 more than a multiple of 8 still meets every bank.
  constexpr bool kNeighbours = kA && !kB;
  const int g = lane_group(), t = lane_in_group();
  Fragment sums = {};
  IMPASTO_UNROLL_TWICE
  for (int first = 0; first < depth; first += 8) {
    const int k = first + (kNeighbours ? 2 * t : t), next = k + (kNeighbours ? 1 : 4);
    const Split<4> left({a(g, k), a(g + 8, k), a(g, next), a(g + 8, next)});
    IMPASTO_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Split<2> right({b(k, g + 8 * half), b(next, g + 8 * half)});
      mma_m16n8k8(sums.of[half], left.low, right.high);
      mma_m16n8k8(sums.of[half], left.high, right.low);
      mma_m16n8k8(sums.of[half], left.high, right.high);
    }
  }
  return sums;
}

template <bool kA, bool kB>
IMPASTO_INLINE Fragment plain_product(Factor<kA> a, Factor<kB> b, int depth) {
  const int g = lane_group(), t = lane_in_group();
  Fragment sums = {};
  IMPASTO_UNROLL_TWICE
  for (int k = 0; k < depth; ++k) {
    IMPASTO_UNROLL
    for (int half = 0; half < 2; ++half) {
      IMPASTO_UNROLL
      for (int i = 0; i < 4; ++i)
        sums.of[half][i] += a(g + 8 * (i / 2), k) * b(k, 2 * t + 8 * half + i % 2);
    }
  }
  return sums;
}

// Of the first 16 rows of `a` and the first 16 columns of `b`. The whole warp must call it.
template <bool kA, bool kB>
IMPASTO_INLINE Fragment product(Factor<kA> a, Factor<kB> b, int depth) {
  return has_tensor_cores() ? tensor_product(a, b, depth) : plain_product(a, b, depth);
}

}  // namespace impasto
