// L1 + SSIM and its gradient in one pass. A task streams down a band of one plane, and keeps the
// last 11 rows of each stage in a ring, so no image-sized intermediate exists.
#include "parallel.h"
#include "splat/kernels.h"

#include "math/ssim.h"

namespace impasto {
namespace {

// Rows of floats with a margin of zeros on each side, which is the window's padding.
class PaddedRows {
  static constexpr int kMargin = 16;

 public:
  PaddedRows(int count, int width)
      : count(count),
        stride(divide_up(width, 16) * 16 + 2 * kMargin),
        vectors(count * stride / kLanes, Floats(0.f)) {}

  // Row numbers wrap around, from as low as −count.
  float* operator[](int row) {
    return reinterpret_cast<float*>(vectors.data()) + (row + count) % count * stride + kMargin;
  }

 private:
  int count;
  int64_t stride;
  std::vector<Floats> vectors;
};

IMPASTO_INLINE Floats blurred_along(const float* row, int x) {
  return windowed([&](int i) { return load(row + x + i - kWindowRadius); });
}

struct Window {
  const float* rows[kWindowSize];

  Window(PaddedRows& ring, int centre) {
    for (int i = 0; i < kWindowSize; ++i) rows[i] = ring[centre + i - kWindowRadius];
  }

  IMPASTO_INLINE Floats at(int tap, int x) const { return load(rows[tap] + x); }
  IMPASTO_INLINE Floats blurred(int x) const {
    return windowed([&](int i) { return at(i, x); });
  }
};

class Band {
 public:
  Band(int height, int width) : height(height), width(width) {}

  // Writes the gradient of rows [top, bottom), and their sums in `terms`.
  void run(const float* image, const float* target, int top, int bottom, float ssim_weight,
           float scale, float* d_image, LossTerms* terms) {
    for (int y = top - 2 * kWindowRadius; y < bottom + 2 * kWindowRadius; ++y) {
      take_row(image, y, xs);
      take_row(target, y, ys);
      const int centre = y - kWindowRadius, finished = centre - kWindowRadius;
      if (centre < top - kWindowRadius) continue;
      const float similarity = compare_windows(centre);
      if (centre >= top && centre < bottom) terms[centre].ssim = similarity;
      if (finished < top) continue;
      finish_row(finished, ssim_weight, scale, terms[finished]);
      std::copy_n(line[0], width, d_image + int64_t(finished) * width);
    }
  }

 private:
  bool inside(int y) const { return y >= 0 && y < height; }

  void take_row(const float* plane, int y, PaddedRows& ring) const {
    if (inside(y))
      std::copy_n(plane + int64_t(y) * width, width, ring[y]);
    else
      std::fill_n(ring[y], width, 0.f);
  }

  // Leaves SSIM's derivatives, blurred along the row, in `slopes`; returns the row's sum of SSIM.
  float compare_windows(int y) {
    if (!inside(y)) {
      for (PaddedRows& ring : slopes) std::fill_n(ring[y], width, 0.f);
      return 0;
    }
    const int columns = width;
    const Window a(xs, y), b(ys, y);
    float* mean[] = {line[0], line[1], line[2], line[3]};
    float* slope[] = {line[4], line[5], line[6]};
    for (int x = 0; x < columns; x += kLanes) {
      Floats p[kWindowSize], q[kWindowSize];
      IMPASTO_UNROLL
      for (int i = 0; i < kWindowSize; ++i) p[i] = a.at(i, x), q[i] = b.at(i, x);
      store(mean[0] + x, windowed([&](int i) { return p[i]; }));
      store(mean[1] + x, windowed([&](int i) { return q[i]; }));
      store(mean[2] + x, windowed([&](int i) { return p[i] * p[i] + q[i] * q[i]; }));
      store(mean[3] + x, windowed([&](int i) { return p[i] * q[i]; }));
    }
    Floats sum = 0.f;
    for (int x = 0; x < columns; x += kLanes) {
      const Similarity ssim(blurred_along(mean[0], x), blurred_along(mean[1], x),
                            blurred_along(mean[2], x), blurred_along(mean[3], x));
      const Mask real = lane_numbers() < float(columns - x);
      sum = sum + select(real, ssim.value, 0.f);
      store(slope[0] + x, select(real, ssim.d_mean, 0.f));
      store(slope[1] + x, select(real, ssim.d_squares, 0.f));
      store(slope[2] + x, select(real, ssim.d_product, 0.f));
    }
    for (int k = 0; k < 3; ++k) {
      float* to = slopes[k][y];
      for (int x = 0; x < columns; x += kLanes) store(to + x, blurred_along(slope[k], x));
    }
    return sum_of_lanes(sum);
  }

  // Leaves the row's gradient in line[0].
  void finish_row(int y, float ssim_weight, float scale, LossTerms& terms) {
    const int columns = width;
    const Window d_mean(slopes[0], y), d_squares(slopes[1], y), d_product(slopes[2], y);
    const float *image = xs[y], *target = ys[y];
    float* gradient = line[0];
    Floats l1 = 0.f, squared = 0.f;
    for (int x = 0; x < columns; x += kLanes) {
      const Floats p = load(image + x), q = load(target + x);
      l1 = l1 + absolute(p - q);
      squared = squared + (p - q) * (p - q);
      store(gradient + x, scale * loss_gradient(p, q, d_mean.blurred(x), d_squares.blurred(x),
                                                d_product.blurred(x), ssim_weight));
    }
    terms.l1 = sum_of_lanes(l1);
    terms.squared_error = sum_of_lanes(squared);
  }

  int height, width;
  PaddedRows xs{kWindowSize, width}, ys{kWindowSize, width};
  PaddedRows slopes[3] = {{kWindowSize, width}, {kWindowSize, width}, {kWindowSize, width}};
  PaddedRows line{7, width};
};

}  // namespace

LossTerms photometric_loss(const float* image, const float* target, int planes, int height,
                           int width, float ssim_weight, float* d_image, int threads) {
  // A band redoes 20 rows of its neighbours', so there are no more than the threads need.
  const int band_height = std::max<int>(32, divide_up(height, threads));
  const int bands_down = int(divide_up(height, band_height));
  const double count = double(planes) * height * width;
  std::vector<Band> bands(threads, Band(height, width));
  std::vector<LossTerms> rows(int64_t(planes) * height);
  parallel_for(threads, planes * bands_down, [&](int64_t task) {
    const int64_t plane = task / bands_down, start = plane * height * width;
    const int top = int(task % bands_down) * band_height;
    bands[thread_number()].run(image + start, target + start, top,
                               std::min(height, top + band_height), ssim_weight, float(1 / count),
                               d_image + start, &rows[plane * height]);
  });
  LossTerms total{};
  for (const LossTerms& row : rows)
    total = {total.l1 + row.l1, total.ssim + row.ssim, total.squared_error + row.squared_error};
  return {total.l1 / count, total.ssim / count, total.squared_error / count};
}

}  // namespace impasto
