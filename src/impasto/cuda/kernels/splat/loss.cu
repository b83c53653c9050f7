// L1 + SSIM and its gradient, in two passes of one separable blur in shared memory.
#include "device.h"

#include "ssim.h"

using namespace impasto;

namespace {

constexpr int kThreads = 256;
constexpr int kAcross = 32, kDown = 16;  // pixels in a block
constexpr int kHaloAcross = kAcross + 2 * kWindowRadius, kHaloDown = kDown + 2 * kWindowRadius;

// Blurs kMaps maps over a block's pixels of the plane blockIdx.z, with zeros beyond the image.
template <int kMaps>
struct Blur {
  float source[kMaps][kHaloDown][kHaloAcross];
  float along[kMaps][kHaloDown][kAcross];

  // read(at, values) gives the maps at a pixel, and use(at, values) takes their blurs there.
  template <class Read, class Use>
  IMPASTO_INLINE void run(int height, int width, const Read& read, const Use& use) {
    const int left = blockIdx.x * kAcross, top = blockIdx.y * kDown;
    const int64 plane = int64(blockIdx.z) * height * width;
    for (int i = threadIdx.x; i < kHaloDown * kHaloAcross; i += kThreads) {
      const int row = i / kHaloAcross, column = i % kHaloAcross;
      const int x = left + column - kWindowRadius, y = top + row - kWindowRadius;
      float values[kMaps] = {};
      if (x >= 0 && x < width && y >= 0 && y < height) read(plane + int64(y) * width + x, values);
      IMPASTO_UNROLL
      for (int map = 0; map < kMaps; ++map) source[map][row][column] = values[map];
    }
    __syncthreads();
    for (int i = threadIdx.x; i < kHaloDown * kAcross; i += kThreads) {
      const int row = i / kAcross, column = i % kAcross;
      IMPASTO_UNROLL
      for (int map = 0; map < kMaps; ++map)
        along[map][row][column] = windowed([&](int tap) { return source[map][row][column + tap]; });
    }
    __syncthreads();
    for (int i = threadIdx.x; i < kDown * kAcross; i += kThreads) {
      const int row = i / kAcross, column = i % kAcross;
      if (left + column >= width || top + row >= height) continue;
      float values[kMaps];
      IMPASTO_UNROLL
      for (int map = 0; map < kMaps; ++map)
        values[map] = windowed([&](int tap) { return along[map][row + tap][column]; });
      use(plane + int64(top + row) * width + left + column, values);
    }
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
