// What core/math needs of a GPU thread's plain float, and what all the kernels share.
// NVRTC comes with no headers, so nothing here or in core/math includes one.
#pragma once

#ifndef IMPASTO_EMULATED
#define IMPASTO_INLINE __device__ __forceinline__
#define IMPASTO_UNROLL _Pragma("unroll")
#define IMPASTO_NO_UNROLL _Pragma("unroll 1")
// Shared memory is declared through this, so that the emulator can poison and guard it.
#define IMPASTO_SHARED(Type, name) __shared__ Type name
#endif

// cuda/sources.py reads each kernel's parameters from after this word. It takes the threads in a
// block, and optionally the blocks that a multiprocessor must hold at once.
#define IMPASTO_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

namespace impasto {

using int64 = long long;
using byte = unsigned char;

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

IMPASTO_INLINE float select(bool condition, float a, float b) { return condition ? a : b; }
IMPASTO_INLINE unsigned to_words(float x) { return unsigned(x); }
IMPASTO_INLINE float to_floats(unsigned x) { return float(x); }
IMPASTO_INLINE float absolute(float x) { return fabsf(x); }
IMPASTO_INLINE float minimum(float a, float b) { return fminf(a, b); }
IMPASTO_INLINE float maximum(float a, float b) { return fmaxf(a, b); }
IMPASTO_INLINE float square_root(float x) { return sqrtf(x); }
IMPASTO_INLINE float power_of_two(float x) { return exp2f(x); }
IMPASTO_INLINE float log_two(float x) { return log2f(x); }

IMPASTO_INLINE int lane() { return threadIdx.x % kWarp; }
IMPASTO_INLINE int64 thread_index() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }

// This thread's entry of a list of rows, or −1 past its end or for a row that does not exist.
IMPASTO_INLINE int64 listed_row(const int64* rows, int64 count, int64 length) {
  const int64 i = thread_index();
  return i < count && rows[i] >= 0 && rows[i] < length ? rows[i] : -1;
}

// A struct of nothing but floats, such as a Vec3 or a Splat, stands for that many columns.
template <class Record>
IMPASTO_INLINE Record load_row(const float* array, int64 row, int stride = sizeof(Record) / 4) {
  Record record;
  IMPASTO_UNROLL
  for (int i = 0; i < int(sizeof record / 4); ++i)
    reinterpret_cast<float*>(&record)[i] = array[row * stride + i];
  return record;
}

template <class Record>
IMPASTO_INLINE void store_row(float* array, int64 row, const Record& record) {
  constexpr int kColumns = sizeof record / 4;
  IMPASTO_UNROLL
  for (int i = 0; i < kColumns; ++i)
    array[row * kColumns + i] = reinterpret_cast<const float*>(&record)[i];
}

// Of two lanes that differ in this bit, the lower gets the sum of both lanes' `low`, and the upper
// that of their `high`.
IMPASTO_INLINE float add_across(float low, float high, int bit) {
  const bool upper = threadIdx.x & bit;
  return (upper ? high : low) + __shfl_xor_sync(kWholeWarp, upper ? low : high, bit);
}

// Sums each of 16 values over a warp; lanes 2i and 2i + 1 get the sum of values[i]. At each step a
// lane keeps half of its values and hands over the other half: 16 shuffles, in place of 80.
IMPASTO_INLINE float warp_sums(float (&values)[16]) {
  IMPASTO_UNROLL
  for (int half = 8; half > 0; half /= 2) {
    IMPASTO_UNROLL
    for (int i = 0; i < 8; ++i)
      if (i < half) values[i] = add_across(values[i], values[i + half], 2 * half);
  }
  return values[0] + __shfl_xor_sync(kWholeWarp, values[0], 1);
}

// Sums a value over a block. The total is thread 0's. Each instance serves once.
template <class T, int kThreadsInBlock>
struct BlockSum {
  T of_warp[kThreadsInBlock / kWarp];

  template <class Total = T>
  IMPASTO_INLINE Total of(T value) {
    IMPASTO_UNROLL
    for (int lanes = kWarp / 2; lanes > 0; lanes /= 2)
      value += __shfl_xor_sync(kWholeWarp, value, lanes);
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
    __syncthreads();
    Total total = 0;
    if (threadIdx.x == 0)
      for (const T part : of_warp) total += part;
    return total;
  }
};

}  // namespace impasto
