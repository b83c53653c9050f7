// The two PTX instructions of mlp_product.h, from the ISA's account of them.
#pragma once

#define IMPASTO_UNROLL_TWICE

namespace emulator {

extern "C" bool tensor_cores;  // whether the GPU has them; it changes only between launches

// A layout as CuTe writes it: where, in a matrix stored by columns, a lane's ith element lies.
// CuTe and the kernel's comments state the fragments differently, so each checks the other.
struct Layout {
  int lane_strides[2], element_strides[2];

  int operator()(int lane, int i) const {
    return lane % 4 * lane_strides[0] + lane / 4 * lane_strides[1] + i % 2 * element_strides[0] +
           i / 2 * element_strides[1];
  }
};

constexpr Layout kA = {{16, 1}, {8, 64}};  // M×K, 16×8
constexpr Layout kB = {{8, 1}, {32, 0}};   // N×K, 8×8
constexpr Layout kC = {{32, 1}, {16, 8}};  // M×N, 16×8

constexpr uint32_t kTf32Bits = 0xffffe000u;

struct Operands {
  float a[16 * 8], b[8 * 8];
};

}  // namespace emulator

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

inline bool has_tensor_cores() { return emulator::tensor_cores; }

// To the nearest, with ties away from zero.
inline unsigned to_tf32(float x) {
  const uint32_t bits = __builtin_bit_cast(uint32_t, x);
  return x != x ? 0x7fffe000u : (bits + 0x1000u) & emulator::kTf32Bits;
}

inline void mma_m16n8k8(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  using namespace emulator;
  // A warp takes two sets of operands in turn, so no lane overwrites what another has yet to read.
  struct Warp {
    Operands sets[2];
    uint32_t calls[32];  // poison starts them all alike
  };
  const int lane = indices.thread.x % 32;
  Warp& warp = *static_cast<Warp*>(shared_memory(-1 - int(indices.thread.x / 32), sizeof(Warp)));
  Operands& own = warp.sets[warp.calls[lane]++ % 2];
  for (int i = 0; i < 4; ++i) own.a[kA(lane, i)] = __uint_as_float(a[i] & kTf32Bits);
  for (int i = 0; i < 2; ++i) own.b[kB(lane, i)] = __uint_as_float(b[i] & kTf32Bits);
  warp_exchange(-1, 0xffffffffu, 0);
  for (int i = 0; i < 4; ++i) {
    const int m = kC(lane, i) % 16, n = kC(lane, i) / 16;
    double sum = c[i];
    for (int k = 0; k < 8; ++k) sum += double(own.a[m + 16 * k]) * own.b[n + 8 * k];
    // Tensor cores round their sums towards zero, so the bits that a float lacks are dropped.
    c[i] = float(__builtin_bit_cast(double, __builtin_bit_cast(uint64_t, sum) >> 29 << 29));
  }
}
