// The parts of CUDA C++ that the kernels use, for a host compiler. Included before each .cu file.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#define IMPASTO_EMULATED
#define IMPASTO_INLINE inline
#define IMPASTO_UNROLL
#define IMPASTO_NO_UNROLL
#define IMPASTO_SHARED(Type, name) \
  Type& name = *static_cast<Type*>(emulator::shared_memory(__LINE__, sizeof(Type)))
#define __global__
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
};

namespace emulator {

struct Indices {
  dim3 thread, block, block_size, grid_size;
};
extern thread_local Indices indices;

// The block's allocation for this declaration, which starts as NaNs.
void* shared_memory(int line, size_t bytes);

// Each waits for the rest of its block or warp, which must all be at the same `line`.
bool block_all(int line, bool vote);
const uint32_t* warp_exchange(int line, unsigned mask, uint32_t value);

template <class T>
T shuffle_xor(int line, unsigned mask, T value, int lanes) {
  const uint32_t* values = warp_exchange(line, mask, __builtin_bit_cast(uint32_t, value));
  return __builtin_bit_cast(T, values[(indices.thread.x % 32) ^ lanes]);
}

inline unsigned ballot(int line, unsigned mask, bool vote) {
  const uint32_t* votes = warp_exchange(line, mask, vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}

// Copies each parameter from the array of addresses that cuLaunchKernel takes.
template <class... Parameters>
void call(void (*kernel)(Parameters...), void** addresses) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(addresses[I])...);
  }(std::index_sequence_for<Parameters...>{});
}

template <class... Parameters>
size_t parameter_size(void (*)(Parameters...), size_t index) {
  const size_t sizes[] = {sizeof(Parameters)..., 0};
  return sizes[index];
}

}  // namespace emulator

#include "tensor_cores.h"

#define threadIdx emulator::indices.thread
#define blockIdx emulator::indices.block
#define blockDim emulator::indices.block_size
#define gridDim emulator::indices.grid_size
#define __syncthreads() emulator::block_all(__LINE__, true)
#define __syncthreads_and(vote) emulator::block_all(__LINE__, vote)
#define __syncwarp() void(emulator::warp_exchange(__LINE__, 0xffffffffu, 0))
#define __ballot_sync(mask, vote) emulator::ballot(__LINE__, mask, vote)
#define __any_sync(mask, vote) (emulator::ballot(__LINE__, mask, vote) != 0)
#define __popc(bits) __builtin_popcount(bits)
#define __shfl_xor_sync(mask, value, lanes) emulator::shuffle_xor(__LINE__, mask, value, lanes)

// Relaxed, as CUDA's are, so that TSan sees no ordering in them.
template <class T>
void atomicAdd(T* total, T amount) {
  T seen, sum;
  __atomic_load(total, &seen, __ATOMIC_RELAXED);
  do {
    sum = seen + amount;
  } while (
      !__atomic_compare_exchange(total, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

#define EMULATE(kernel)                                                                 \
  extern "C" void run_##kernel(void** addresses) { emulator::call(kernel, addresses); } \
  extern "C" size_t size_##kernel(size_t index) { return emulator::parameter_size(kernel, index); }
