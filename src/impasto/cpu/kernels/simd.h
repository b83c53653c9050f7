// The scalar type that core/math is instantiated with on a CPU: a vector of kLanes floats.
//
// Only this file and rows.h know about instruction sets. Any lane count also builds from plain
// GCC vectors, so the 16-lane code can be tested on a machine without AVX-512.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#if IMPASTO_LANES == 16 && defined(__AVX512F__)
#define IMPASTO_AVX512
#elif IMPASTO_LANES == 8 && defined(__AVX2__)
#define IMPASTO_AVX2
#elif IMPASTO_LANES == 4 && defined(__SSE2__)
#define IMPASTO_SSE2
#elif IMPASTO_LANES == 4 && defined(__aarch64__)
#define IMPASTO_NEON
#endif
#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifdef __SANITIZE_ADDRESS__
#define IMPASTO_INLINE inline  // forced inlining makes instrumented builds take minutes
#define IMPASTO_UNROLL
#else
#define IMPASTO_INLINE inline __attribute__((always_inline))
#define IMPASTO_UNROLL _Pragma("GCC unroll 16")
#endif

namespace impasto {

constexpr int kLanes = IMPASTO_LANES;

using RawFloats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

#ifdef IMPASTO_AVX512
using Mask = __mmask16;
#define IMPASTO_COMPARE(a, op, predicate, b) _mm512_cmp_ps_mask(a, b, predicate)
#else
using Mask = Ints;
#define IMPASTO_COMPARE(a, op, predicate, b) (a op b)
#endif

struct alignas(4 * kLanes) Floats {
  RawFloats raw;

  Floats() = default;
  IMPASTO_INLINE Floats(float value) : raw(value - RawFloats{}) {}
  IMPASTO_INLINE Floats(RawFloats value) : raw(value) {}

  IMPASTO_INLINE float operator[](int lane) const { return raw[lane]; }
  IMPASTO_INLINE Floats operator-() const { return -raw; }
};

IMPASTO_INLINE Floats operator+(Floats a, Floats b) { return a.raw + b.raw; }
IMPASTO_INLINE Floats operator-(Floats a, Floats b) { return a.raw - b.raw; }
IMPASTO_INLINE Floats operator*(Floats a, Floats b) { return a.raw * b.raw; }
IMPASTO_INLINE Floats operator/(Floats a, Floats b) { return a.raw / b.raw; }

IMPASTO_INLINE Mask operator<(Floats a, Floats b) {
  return IMPASTO_COMPARE(a.raw, <, _CMP_LT_OQ, b.raw);
}
IMPASTO_INLINE Mask operator<=(Floats a, Floats b) {
  return IMPASTO_COMPARE(a.raw, <=, _CMP_LE_OQ, b.raw);
}
IMPASTO_INLINE Mask operator==(Floats a, Floats b) {
  return IMPASTO_COMPARE(a.raw, ==, _CMP_EQ_OQ, b.raw);
}
IMPASTO_INLINE Mask operator>(Floats a, Floats b) { return b < a; }
IMPASTO_INLINE Mask operator>=(Floats a, Floats b) { return b <= a; }

// In a `using`, Clang would ignore the alignment.
typedef float Unaligned __attribute__((vector_size(4 * kLanes), aligned(4)));

IMPASTO_INLINE Floats load(const float* from) {
  return RawFloats(*reinterpret_cast<const Unaligned*>(from));
}

IMPASTO_INLINE void store(float* to, Floats value) {
  *reinterpret_cast<Unaligned*>(to) = value.raw;
}

IMPASTO_INLINE Floats lane_numbers() {
  static constexpr float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers);
}

IMPASTO_INLINE Ints truncate(Floats x) { return __builtin_convertvector(x.raw, Ints); }
IMPASTO_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, RawFloats); }
IMPASTO_INLINE Words to_words(Floats x) { return Words(truncate(x)); }
IMPASTO_INLINE Floats to_floats(Words x) { return to_floats(Ints(x)); }
IMPASTO_INLINE Floats absolute(Floats x) { return RawFloats(Ints(x.raw) & 0x7fffffff); }

IMPASTO_INLINE Floats select(Mask mask, Floats a, Floats b) {
#if defined(IMPASTO_AVX512)
  return RawFloats(_mm512_mask_mov_ps(b.raw, mask, a.raw));
#elif defined(IMPASTO_NEON)
  return RawFloats(vbslq_f32(uint32x4_t(mask), a.raw, b.raw));
#else
  return RawFloats((mask & Ints(a.raw)) | (~mask & Ints(b.raw)));
#endif
}

#if defined(IMPASTO_AVX512)
#define IMPASTO_X86(name) _mm512_##name
#elif defined(IMPASTO_AVX2)
#define IMPASTO_X86(name) _mm256_##name
#elif defined(IMPASTO_SSE2)
#define IMPASTO_X86(name) _mm_##name
#endif

#ifdef IMPASTO_X86
IMPASTO_INLINE Floats minimum(Floats a, Floats b) {
  return RawFloats(IMPASTO_X86(min_ps)(a.raw, b.raw));
}
IMPASTO_INLINE Floats maximum(Floats a, Floats b) {
  return RawFloats(IMPASTO_X86(max_ps)(a.raw, b.raw));
}
IMPASTO_INLINE Floats square_root(Floats x) { return RawFloats(IMPASTO_X86(sqrt_ps)(x.raw)); }
#else
// As on x86, these give `b` if either is NaN. Neither of NEON's own pairs does.
IMPASTO_INLINE Floats minimum(Floats a, Floats b) { return select(a < b, a, b); }
IMPASTO_INLINE Floats maximum(Floats a, Floats b) { return select(a > b, a, b); }
IMPASTO_INLINE Floats square_root(Floats x) {
#ifdef IMPASTO_NEON
  return RawFloats(vsqrtq_f32(x.raw));
#else
  for (int lane = 0; lane < kLanes; ++lane) x.raw[lane] = std::sqrt(x[lane]);
  return x;
#endif
}
#endif

// 1/x, to 11 bits at least.
IMPASTO_INLINE Floats rough_reciprocal(Floats x) {
#if defined(IMPASTO_AVX512)
  return RawFloats(_mm512_rcp14_ps(x.raw));
#elif defined(IMPASTO_X86)
  return RawFloats(IMPASTO_X86(rcp_ps)(x.raw));
#elif defined(IMPASTO_NEON)
  const float32x4_t estimate = vrecpeq_f32(x.raw);  // to 8 bits, which a Newton step doubles
  return RawFloats(vmulq_f32(estimate, vrecpsq_f32(x.raw, estimate)));
#else
  return 1.f / x;
#endif
}

// One bit for each lane.
IMPASTO_INLINE unsigned bits_of(Mask mask) {
#if defined(IMPASTO_AVX512)
  return mask;
#elif defined(IMPASTO_X86)
  return IMPASTO_X86(movemask_ps)(RawFloats(mask));
#elif defined(IMPASTO_NEON)
  return vaddvq_u32(uint32x4_t(mask & Ints{1, 2, 4, 8}));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= unsigned(mask[lane] & 1) << lane;
  return bits;
#endif
}

IMPASTO_INLINE float sum_of_lanes(Floats x) {
#ifdef IMPASTO_NEON
  return vaddvq_f32(x.raw);
#else
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += x[lane];
  return sum;
#endif
}

// 2^x for |x| ≤ 125, within 4 parts in a million. Beyond that range the result means nothing.
IMPASTO_INLINE Floats power_of_two(Floats x) {
  const auto fitted = [](Floats f) {  // on [0, 1]
    return 1.f + f * (0.693044845f + f * (0.241280205f + f * (0.0522424741f + f * 0.0134266843f)));
  };
#if defined(IMPASTO_AVX512)
  const Floats fraction = RawFloats(_mm512_reduce_ps(x.raw, _MM_FROUND_FLOOR | _MM_FROUND_NO_EXC));
  return RawFloats(_mm512_scalef_ps(fitted(fraction).raw, x.raw));
#elif defined(IMPASTO_NEON)
  const Floats fraction = x - RawFloats(vrndmq_f32(x.raw));
  return RawFloats(Words(fitted(fraction).raw) + (Words(vcvtmq_s32_f32(x.raw)) << 23));
#else
  constexpr float kRounder = 12582912.f;  // adding 1.5 · 2²³ leaves an integer in the low bits
  const Floats whole = (x - 0.5f) + kRounder;
  return RawFloats(Words(fitted(x - (whole - kRounder)).raw) + (Words(whole.raw) << 23));
#endif
}

// log₂x for a positive, normal x, from ln m = 2·atanh((m − 1)/(m + 1)) with m in [√½, √2).
IMPASTO_INLINE Floats log_two(Floats x) {
  const Ints exponent = Ints(Words(x.raw) - 0x3f3504f3u) >> 23;
  const Floats m = RawFloats(Words(x.raw) - (Words(exponent) << 23));
  const Floats t = (m - 1.f) / (m + 1.f), tt = t * t;
  return to_floats(exponent) +
         t * (2.88539008f + tt * (0.961796694f + tt * (0.577078016f + tt * 0.412198583f)));
}

}  // namespace impasto
