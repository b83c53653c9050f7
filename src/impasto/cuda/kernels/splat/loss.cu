// L1 + SSIM and its gradient, in two passes of one separable blur in shared memory.
#include "device.h"

#include "ssim.h"

using namespace impasto;

namespace {

constexpr int kThreads = 256;
constexpr int kAcross = 32, kDown = 16;  // pixels in a block
constexpr int kHaloAcross = kAcross + 2 * kWindowRadius, kHaloDown = kDown + 2 * kWindowRadius;

// Blurs kMaps maps over a block's pixels of the plane blockIdx.z, with zeros beyond the image. A
// thread takes neighbouring pixels, whose windows share most of what it reads.
template <int kMaps>
struct Blur {
  static constexpr int kRun = 4, kColumnRun = kAcross * kDown / kThreads;
  static_assert(kHaloDown * kAcross / kRun <= kThreads);

  // Odd rows spread over the banks.
  float source[kMaps][kHaloDown][kHaloAcross + 1];
  float along[kMaps][kHaloDown][kAcross + 1];

  // read(at, values) gives the maps at a pixel, and use(at, values) takes their blurs there.
  template <class Read, class Use>
  IMPASTO_INLINE void run(int height, int width, const Read& read, const Use& use) {
    const int left = blockIdx.x * kAcross, top = blockIdx.y * kDown;
    const int64 plane = int64(blockIdx.z) * height * width;
    constexpr int kRounds = (kHaloDown * kHaloAcross + kThreads - 1) / kThreads;
    float loaded[kRounds][kMaps] = {};
    const auto over_halo = [&](const auto& visit) {
      IMPASTO_UNROLL
      for (int round = 0; round < kRounds; ++round)
        if (const unsigned i = round * kThreads + threadIdx.x; i < kHaloDown * kHaloAcross)
          visit(loaded[round], int(i / kHaloAcross), int(i % kHaloAcross));
    };
    over_halo([&](float* values, int row, int column) {
      const int x = left + column - kWindowRadius, y = top + row - kWindowRadius;
      if (x >= 0 && x < width && y >= 0 && y < height) read(plane + int64(y) * width + x, values);
    });
    over_halo([&](const float* values, int row, int column) {
      IMPASTO_UNROLL
      for (int map = 0; map < kMaps; ++map) source[map][row][column] = values[map];
    });
    __syncthreads();
    if (const int row = threadIdx.x / (kAcross / kRun); row < kHaloDown) {
      const int first = threadIdx.x % (kAcross / kRun) * kRun;
      IMPASTO_UNROLL
      for (int map = 0; map < kMaps; ++map) {
        float run[kRun];
        IMPASTO_UNROLL
        for (int i = 0; i < kRun; ++i)
          run[i] = windowed([&](int tap) { return source[map][row][first + i + tap]; });
        IMPASTO_UNROLL
        for (int i = 0; i < kRun; ++i) along[map][row][first + i] = run[i];
      }
    }
    __syncthreads();
    const int column = threadIdx.x % kAcross, first = threadIdx.x / kAcross * kColumnRun;
    float values[kColumnRun][kMaps];
    IMPASTO_UNROLL
    for (int map = 0; map < kMaps; ++map) {
      IMPASTO_UNROLL
      for (int i = 0; i < kColumnRun; ++i)
        values[i][map] = windowed([&](int tap) { return along[map][first + i + tap][column]; });
    }
    IMPASTO_UNROLL
    for (int i = 0; i < kColumnRun; ++i)
      if (left + column < width && top + first + i < height)
        use(plane + int64(top + first + i) * width + left + column, values[i]);
  }
};

struct LossTerms {
  float loss, squared_error;
};

struct LossSums {
  BlockSum<float, kThreads> loss, squared_error;
};

IMPASTO_INLINE int64 block_index() {
  return (int64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

}  // namespace

// Writes SSIM's three derivatives, each of `size` floats, to `slopes`. `parts` gets each block's
// share of the means of the loss and of the squared error.
IMPASTO_KERNEL(256)
compare_windows(const float* image, const float* target, int height, int width, int64 size,
                float ssim_weight, float* slopes, float* parts) {
  IMPASTO_SHARED(Blur<4>, blur);
  LossTerms mine{};
  const float share = 1.f / float(size);
  const auto read = [&](int64 at, float* maps) {
    const float x = image[at], y = target[at];
    maps[0] = x, maps[1] = y, maps[2] = x * x + y * y, maps[3] = x * y;
  };
  blur.run(height, width, read, [&](int64 at, const float* means) {
    const Similarity<float> ssim(means[0], means[1], means[2], means[3]);
    slopes[at] = ssim.d_mean;
    slopes[at + size] = ssim.d_squares;
    slopes[at + 2 * size] = ssim.d_product;
    const float error = image[at] - target[at];
    mine.loss += share * loss_value(absolute(error), ssim.value, ssim_weight);
    mine.squared_error += share * error * error;
  });
  IMPASTO_SHARED(LossSums, sums);
  const LossTerms part{sums.loss.of(mine.loss), sums.squared_error.of(mine.squared_error)};
  if (threadIdx.x == 0) store_row(parts, block_index(), part);
}

// The first block also adds up the `parts`, which spares a launch.
IMPASTO_KERNEL(256)
spread_slopes(const float* image, const float* target, int height, int width, int64 size,
              float ssim_weight, const float* slopes, const float* parts, float* d_image,
              double* terms) {
  IMPASTO_SHARED(Blur<3>, blur);
  const float share = 1.f / float(size);
  const auto read = [&](int64 at, float* maps) {
    maps[0] = slopes[at], maps[1] = slopes[at + size], maps[2] = slopes[at + 2 * size];
  };
  blur.run(height, width, read, [&](int64 at, const float* d) {
    d_image[at] = share * loss_gradient(image[at], target[at], d[0], d[1], d[2], ssim_weight);
  });
  if (block_index() > 0) return;
  double loss = 0, squared_error = 0;
  for (int64 i = threadIdx.x; i < int64(gridDim.x) * gridDim.y * gridDim.z; i += kThreads) {
    const auto part = load_row<LossTerms>(parts, i);
    loss += part.loss, squared_error += part.squared_error;
  }
  IMPASTO_SHARED(LossSums, sums);
  loss = sums.loss.of<double>(float(loss));
  squared_error = sums.squared_error.of<double>(float(squared_error));
  if (threadIdx.x == 0) terms[0] = loss, terms[1] = squared_error;
}
