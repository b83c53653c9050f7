// The fully fused network. A block keeps the weights in shared memory, and
// carries one batch of rows after another through every layer, and back, without writing any
// activation out. Weights too many for shared memory, as no field's are, are read through the
// cache.
#include "device.h"

#include "field/mlp_product.h"

using namespace impasto;

namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarp;
constexpr int kRoom = 12 << 10;  // floats: all the shared memory that a block has without asking
constexpr int kMostLayers = 4, kWidestLayer = 128, kMostRows = 128;
// Fragments of the weights' gradients that a warp keeps in registers: enough for 32, 64 and 32
// wide.
constexpr int kHeld = 2;
// With these after each row, the lanes of a forward product all read different banks.
constexpr int kRowPadding = 4, kWeightPadding = 8;
static_assert(kSide * (kMostLayers + 1) * (kWidestLayer + kRowPadding) <= kRoom, "no batch fits");

struct alignas(16) Room {
  float of[kRoom];
};

struct alignas(16) Quad {
  float of[4];
};

// Not an array, since a variable index would send that to the stack.
template <class T>
struct ByLayer {
  T a, b, c, d;

  IMPASTO_INLINE T operator[](int n) const { return n == 0 ? a : n == 1 ? b : n == 2 ? c : d; }
};

IMPASTO_INLINE int warp_index() { return threadIdx.x / kWarp; }

// Copies `rows` rows to shared memory. Those from `real` on are zeros, and so add to no gradient.
IMPASTO_INLINE void stage(float* to, int pitch, const float* from, int width, int rows,
                          int64 real) {
  IMPASTO_UNROLL_TWICE
  for (int i = 4 * threadIdx.x; i < rows * width; i += 4 * kThreads) {
    const int row = unsigned(i) / unsigned(width);
    *reinterpret_cast<Quad*>(to + i + row * (pitch - width)) =
        row < real ? *reinterpret_cast<const Quad*>(from + i) : Quad{};
  }
}

struct Network {
  int layers, inputs;
  ByLayer<int> outputs;
  ByLayer<const float*> weights;

  // Of layer n's inputs, which are the outputs of the layer before.
  IMPASTO_INLINE int width(int n) const { return n ? outputs[n - 1] : inputs; }

  // The floats that a row's inputs to the layers before the nth take in shared memory.
  IMPASTO_INLINE int row_floats(int n) const {
    return sum_before(n, [&](int i) { return width(i) + kRowPadding; });
  }

  IMPASTO_INLINE int weight_floats(int n) const {
    return sum_before(n, [&](int i) { return width(i) * (outputs[i] + kWeightPadding); });
  }

  IMPASTO_INLINE int weight_fragments(int n) const {
    return sum_before(n, [&](int i) { return width(i) * outputs[i]; }) / (kSide * kSide);
  }

  template <class Term>
  static IMPASTO_INLINE int sum_before(int n, const Term& term) {
    int sum = 0;
    IMPASTO_UNROLL
    for (int i = 0; i <= kMostLayers; ++i) sum += i < n ? term(i) : 0;
    return sum;
  }
};

// A block's shared memory: the weights if kStaged, and then `kept` matrices of a batch's rows.
template <bool kStaged>
struct Block {
  IMPASTO_INLINE Block(const Network& network, int kept, float* room)
      : network(network), room(room), used(kStaged ? network.weight_floats(network.layers) : 0) {
    const int fitting = (kRoom - used) / network.row_floats(kept) / kSide * kSide;
    rows = fitting < kMostRows ? fitting : kMostRows;
    for (int n = 0; kStaged && n < network.layers; ++n)
      stage(room + network.weight_floats(n), weights(n).pitch, network.weights[n],
            network.outputs[n], network.width(n), network.width(n));
  }

  IMPASTO_INLINE Factor<false> weights(int n) const {
    if (!kStaged) return {network.weights[n], network.outputs[n]};
    return {room + network.weight_floats(n), network.outputs[n] + kWeightPadding};
  }

  // Layer n's inputs, which the backward pass replaces with their gradients.
  IMPASTO_INLINE float* values(int n) const { return room + used + rows * network.row_floats(n); }
  IMPASTO_INLINE int pitch(int n) const { return network.width(n) + kRowPadding; }

  IMPASTO_INLINE void load(int n, const float* all, int64 first, int64 count) const {
    const int width = network.width(n);
    stage(values(n), pitch(n), all + first * width, width, rows, count - first);
  }

  // Calls take(row, column, pair) for values(n) times a matrix with `width` columns.
  template <bool kTransposed, class Take>
  IMPASTO_INLINE void multiply(int n, Factor<kTransposed> by, int width, const Take& take) const {
    const unsigned across = width / kSide;
    const Factor<false> given = {values(n), pitch(n)};
    for (unsigned i = warp_index(); i < rows / kSide * across; i += kWarps) {
      const int top = i / across * kSide, left = i % across * kSide;
      const Factor<false> a = {given.values + top * given.pitch, given.pitch};
      const Factor<kTransposed> b = {by.values + left * (kTransposed ? by.pitch : 1), by.pitch};
      product(a, b, network.width(n)).each_pair([&](int row, int column, Pair pair) {
        take(top + row, left + column, pair);
      });
    }
  }

  // The same, into the batch's rows of a whole matrix.
  template <bool kTransposed>
  IMPASTO_INLINE void multiply_out(int n, Factor<kTransposed> by, int width, float* all,
                                   int64 first, int64 count) const {
    multiply(n, by, width, [&](int row, int column, Pair pair) {
      if (first + row < count)
        *reinterpret_cast<Pair*>(all + (first + row) * width + column) = pair;
    });
  }

  // From the loaded inputs of the first layer to those of the last.
  IMPASTO_INLINE void activate() const {
    __syncthreads();
    for (int n = 0; n + 1 < network.layers; ++n) {
      float* const next = values(n + 1);
      const int next_pitch = pitch(n + 1);
      multiply(n, weights(n), network.outputs[n], [&](int row, int column, Pair pair) {
        *reinterpret_cast<Pair*>(next + row * next_pitch + column) = {maximum(pair.left, 0.f),
                                                                      maximum(pair.right, 0.f)};
      });
      __syncthreads();
    }
  }

  // The batch's part of the ith fragment, by rows, of the gradient of layer n's weights.
  IMPASTO_INLINE Fragment weight_gradient(int n, unsigned i) const {
    const unsigned across = network.outputs[n] / kSide;
    return product(Factor<true>{values(n) + i / across * kSide, pitch(n)},
                   Factor<false>{values(n + 1) + i % across * kSide, pitch(n + 1)}, rows);
  }

  Network network;
  float* room;
  int used, rows;
};

// Calls body(block), with the weights staged if they leave room for a batch.
template <class Body>
IMPASTO_INLINE void with_block(const Network& network, int kept, const Body& body) {
  IMPASTO_SHARED(Room, room);
  if (network.weight_floats(network.layers) + kSide * network.row_floats(kept) <= kRoom)
    body(Block<true>(network, kept, room.of));
  else
    body(Block<false>(network, kept, room.of));
}

IMPASTO_INLINE void add_fragment(float* total, int width, unsigned i, const Fragment& fragment) {
  const unsigned across = width / kSide;
  float* const corner = total + (i / across * width + i % across) * kSide;
  fragment.each_pair([&](int row, int column, Pair pair) {
    atomicAdd(corner + row * width + column, pair.left);
    atomicAdd(corner + row * width + column + 1, pair.right);
  });
}

// Calls body(slot, i) for each of this warp's slots that holds the ith fragment of layer n. The
// fragments of all the layers are dealt to the warps in turn, until the slots are full.
template <class Body>
IMPASTO_INLINE void over_slots(const Network& network, int n, const Body& body) {
  const int first = network.weight_fragments(n), end = network.weight_fragments(n + 1);
  IMPASTO_UNROLL
  for (int slot = 0; slot < kHeld; ++slot) {
    const int dealt = slot * kWarps + warp_index();
    if (first <= dealt && dealt < end) body(slot, dealt - first);
  }
}

}  // namespace

// Every width is a multiple of 16, and every matrix starts at a multiple of 16 bytes.
IMPASTO_KERNEL(256)
mlp(int layers, int width0, int width1, int width2, int width3, int width4, const float* weights0,
    const float* weights1, const float* weights2, const float* weights3, const float* inputs,
    int64 count, float* outputs) {
  const Network network = {
      layers, width0, {width1, width2, width3, width4}, {weights0, weights1, weights2, weights3}};
  with_block(network, layers, [&](const auto& block) {
    const int last = layers - 1, rows = block.rows;
    for (int64 first = int64(blockIdx.x) * rows; first < count; first += gridDim.x * rows) {
      block.load(0, inputs, first, count);
      block.activate();
      block.multiply_out(last, block.weights(last), network.outputs[last], outputs, first, count);
      __syncthreads();  // before the next batch replaces this one
    }
  });
}

// It computes the activations again, which costs less than reading them.
IMPASTO_KERNEL(256)
mlp_backward_add(int layers, int width0, int width1, int width2, int width3, int width4,
                 const float* weights0, const float* weights1, const float* weights2,
                 const float* weights3, const float* inputs, int64 count, const float* d_outputs,
                 float* d_inputs, float* total0, float* total1, float* total2, float* total3) {
  const Network network = {
      layers, width0, {width1, width2, width3, width4}, {weights0, weights1, weights2, weights3}};
  const ByLayer<float*> totals = {total0, total1, total2, total3};
  Fragment held[kHeld] = {};
  with_block(network, layers + 1, [&](const auto& block) {
    const int rows = block.rows;
    for (int64 first = int64(blockIdx.x) * rows; first < count; first += gridDim.x * rows) {
      block.load(0, inputs, first, count);
      block.load(layers, d_outputs, first, count);
      block.activate();
      for (int n = layers - 1; n >= 0; --n) {
        over_slots(network, n, [&](int slot, int i) { held[slot] += block.weight_gradient(n, i); });
        // Fragments that no slot holds go to the totals after every batch.
        const int before = network.weight_fragments(n), slots = kHeld * kWarps;
        const int fragments = network.weight_fragments(n + 1) - before;
        for (int i = (before < slots ? slots - before : 0) + warp_index(); i < fragments;
             i += kWarps)
          add_fragment(totals[n], network.outputs[n], i, block.weight_gradient(n, i));

        const Factor<true> back = {block.weights(n).values, block.weights(n).pitch};
        if (n == 0) {
          block.multiply_out(1, back, network.inputs, d_inputs, first, count);
        } else {
          __syncthreads();  // before gradients replace the activations
          float* const own = block.values(n);
          const int pitch = block.pitch(n);
          block.multiply(n + 1, back, network.width(n), [&](int row, int column, Pair d) {
            Pair& pair = *reinterpret_cast<Pair*>(own + row * pitch + column);
            pair = {pair.left > 0.f ? d.left : 0.f, pair.right > 0.f ? d.right : 0.f};
          });
        }
        __syncthreads();  // before the next layer reads them, or the next batch replaces them
      }
    }
  });
  for (int n = 0; n < layers; ++n)
    over_slots(network, n, [&](int slot, int i) {
      add_fragment(totals[n], network.outputs[n], i, held[slot]);
    });
}
