// A small ReLU network with no biases. A block of rows goes through every layer, and back, while
// its activations are in the first-level cache; they are never written out.
#include <vector>

#include "field/kernels.h"
#include "parallel.h"

namespace impasto {
namespace {

constexpr int kBlock = 48;           // rows
constexpr int kChunk = 16 * kBlock;  // rows that share a partial sum of the weights' gradients
constexpr int kAcross = kLayerStep / kLanes;                   // vectors in a tile of a product
constexpr int kDown = kLanes == 4 ? 2 : kLanes == 8 ? 6 : 12;  // and its rows: the registers' limit

enum class Finish { kStore, kRectify, kGate, kAdd };

// C = A·B. A's element (i, k) is at a[i·down + k·along], so that A may be a transpose.
struct Product {
  const float* a;
  int down, along;
  const float* b;
  float* c;
  int depth, width;  // B is [depth, width]
};

// With kGate, C holds activations, and is replaced by the product where they were positive.
template <int kRows, Finish kFinish>
IMPASTO_INLINE void multiply_tile(const Product& p, int row, int column) {
  Floats sums[kRows][kAcross];
  IMPASTO_UNROLL
  for (int i = 0; i < kRows; ++i) {
    IMPASTO_UNROLL
    for (int j = 0; j < kAcross; ++j) sums[i][j] = 0.f;
  }
  const float *a = p.a + row * p.down, *b = p.b + column;
  const int64_t down = p.down;
#ifndef __SANITIZE_ADDRESS__
#pragma GCC unroll 8
#endif
  for (int k = 0; k < p.depth; ++k, a += p.along, b += p.width) {
    Floats right[kAcross];
    IMPASTO_UNROLL
    for (int j = 0; j < kAcross; ++j) right[j] = load(b + j * kLanes);
    IMPASTO_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Floats left = a[i * down];
      IMPASTO_UNROLL
      for (int j = 0; j < kAcross; ++j) sums[i][j] = sums[i][j] + left * right[j];
    }
  }
  IMPASTO_UNROLL
  for (int i = 0; i < kRows; ++i) {
    IMPASTO_UNROLL
    for (int j = 0; j < kAcross; ++j) {
      float* to = p.c + (row + i) * p.width + column + j * kLanes;
      Floats sum = sums[i][j];
      if constexpr (kFinish == Finish::kRectify) sum = maximum(sum, 0.f);
      if constexpr (kFinish == Finish::kGate) sum = select(load(to) > 0.f, sum, 0.f);
      if constexpr (kFinish == Finish::kAdd) sum = sum + load(to);
      store(to, sum);
    }
  }
}

template <Finish kFinish>
IMPASTO_INLINE void multiply_rows(const Product p, int rows) {
  const auto sweep = [&](auto size, int& row, int leaving) __attribute__((always_inline)) {
    for (; row + size.value + leaving <= rows; row += size.value)
      for (int column = 0; column < p.width; column += kLayerStep)
        multiply_tile<size.value, kFinish>(p, row, column);
  };
  // A tile of two rows waits on its own sums, so eight rows go as four and four, not six and two.
  int row = 0;
  sweep(Constant<kDown>{}, row, rows % kDown == 2 ? 4 : 0);
  if constexpr (kDown > 4) sweep(Constant<4>{}, row, 0);
  sweep(Constant<1>{}, row, 0);
}

// With the usual width known to the compiler, every address is a constant from one register.
template <Finish kFinish>
__attribute__((noinline)) void multiply(const Product p, int rows) {
  constexpr int kUsual = 32;
  constexpr bool kTransposed = kFinish == Finish::kAdd;
  if (p.width != kUsual || p.down * p.along != kUsual) return multiply_rows<kFinish>(p, rows);
  multiply_rows<kFinish>({p.a, kTransposed ? 1 : kUsual, kTransposed ? kUsual : 1, p.b, p.c,
                          kTransposed ? p.depth : kUsual, kUsual},
                         rows);
}

struct alignas(64) Activations {
  float of[kMostLayers - 1][kBlock * kWidestLayer];
};

Product forward_of(const Layer& layer, const float* inputs, float* outputs) {
  return {inputs, layer.inputs, 1, layer.weights, outputs, layer.inputs, layer.outputs};
}

// Returns the inputs of the last layer.
const float* activate(std::span<const Layer> layers, const float* inputs, int rows,
                      Activations& hidden) {
  for (size_t i = 0; i + 1 < layers.size(); inputs = hidden.of[i++])
    multiply<Finish::kRectify>(forward_of(layers[i], inputs, hidden.of[i]), rows);
  return inputs;
}

}  // namespace

void mlp(std::span<const Layer> layers, const float* inputs, int64_t count, float* outputs,
         int threads) {
  const Layer &first = layers.front(), &last = layers.back();
  parallel_chunks(threads, count, kChunk, [&](int64_t, int64_t at, int64_t end) {
    Activations hidden;
    for (; at < end; at += kBlock) {
      const int rows = int(std::min<int64_t>(kBlock, end - at));
      const float* top = activate(layers, inputs + at * first.inputs, rows, hidden);
      multiply<Finish::kStore>(forward_of(last, top, outputs + at * last.outputs), rows);
    }
  });
}

void mlp_backward_add(std::span<const Layer> layers, const float* inputs, int64_t count,
                      const float* d_outputs, float* d_inputs, int threads) {
  std::vector<float> transposed;
  size_t starts[kMostLayers];
  for (size_t n = 0; n < layers.size(); ++n) {
    starts[n] = transposed.size();
    for (int j = 0; j < layers[n].outputs; ++j)
      for (int i = 0; i < layers[n].inputs; ++i)
        transposed.push_back(layers[n].weights[i * layers[n].outputs + j]);
  }
  const size_t size = transposed.size();
  const int narrow = layers.front().inputs, wide = layers.back().outputs;
  std::vector<float> partials(divide_up(count, kChunk) * size);
  parallel_chunks(threads, count, kChunk, [&](int64_t chunk, int64_t at, int64_t end) {
    Activations hidden;
    for (; at < end; at += kBlock) {
      const int rows = int(std::min<int64_t>(kBlock, end - at));
      activate(layers, inputs + at * narrow, rows, hidden);
      const float* d = d_outputs + at * wide;
      for (size_t n = layers.size(); n-- > 0;) {
        const int in = layers[n].inputs, out = layers[n].outputs;
        const float *given = n ? hidden.of[n - 1] : inputs + at * in,
                    *back = &transposed[starts[n]];
        multiply<Finish::kAdd>({given, 1, in, d, &partials[chunk * size + starts[n]], rows, out},
                               in);
        if (n == 0) {
          multiply<Finish::kStore>({d, out, 1, back, d_inputs + at * in, out, in}, rows);
        } else {
          multiply<Finish::kGate>({d, out, 1, back, hidden.of[n - 1], out, in}, rows);
          d = hidden.of[n - 1];
        }
      }
    }
  });
  for (size_t first = 0; first < partials.size(); first += size)
    for (size_t n = 0; n < layers.size(); ++n)
      for (int i = 0; i < layers[n].inputs * layers[n].outputs; i += kLanes)
        store(layers[n].totals + i,
              load(layers[n].totals + i) + load(&partials[first + starts[n] + i]));
}

}  // namespace impasto
