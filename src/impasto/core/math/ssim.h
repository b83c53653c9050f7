// Structural similarity of one window, from Gaussian-weighted means of x, y, x² + y² and x·y.
#pragma once

#include "scalar.h"

namespace impasto {

constexpr int kWindowRadius = 5;
constexpr int kWindowSize = 2 * kWindowRadius + 1;

// A normalised Gaussian of σ = 1.5.
IMPASTO_INLINE constexpr float window_weight(int tap) {
  constexpr float by_distance[] = {0.266011725f,  0.213005538f,   0.109360690f,
                                   0.0360007721f, 0.00759875814f, 0.00102838008f};
  return by_distance[tap < kWindowRadius ? kWindowRadius - tap : tap - kWindowRadius];
}

// The window's weighted sum of tap(0) to tap(10).
template <class Tap>
IMPASTO_INLINE auto windowed(const Tap& tap) {
  auto sum = window_weight(kWindowRadius) * tap(kWindowRadius);
  IMPASTO_UNROLL
  for (int i = 0; i < kWindowRadius; ++i)
    sum = sum + window_weight(i) * (tap(i) + tap(kWindowSize - 1 - i));
  return sum;
}

template <class S>
struct Similarity {
  S value;
  S d_mean, d_squares, d_product;  // its derivatives by the means of x, x² + y² and x·y

  IMPASTO_INLINE Similarity(S mean_x, S mean_y, S squares, S product) {
    constexpr float c1 = 0.01f * 0.01f, c2 = 0.03f * 0.03f;
    const S cross_term = mean_x * mean_y, square_term = mean_x * mean_x + mean_y * mean_y;
    const S brightness = 2.f * cross_term + c1, structure = 2.f * (product - cross_term) + c2;
    const S brightness_norm = square_term + c1, structure_norm = squares - square_term + c2;
    const S inverse = 1.f / (brightness_norm * structure_norm);
    value = brightness * structure * inverse;
    d_squares = -value * brightness_norm * inverse;
    d_product = 2.f * brightness * inverse;
    d_mean =
        2.f * inverse *
        (mean_y * (structure - brightness) + mean_x * value * (brightness_norm - structure_norm));
  }
};

template <class S>
IMPASTO_INLINE S loss_value(S l1, S ssim, float ssim_weight) {
  return (1.f - ssim_weight) * l1 + ssim_weight * (1.f - ssim);
}

// Its gradient at a pixel, from the window-weighted sums of Similarity's derivatives.
template <class S>
IMPASTO_INLINE S loss_gradient(S x, S y, S d_mean, S d_squares, S d_product, float ssim_weight) {
  const S l1_weight(1.f - ssim_weight);
  const S l1 = select(x > y, l1_weight, select(x < y, -l1_weight, S(0.f)));
  return l1 - ssim_weight * (d_mean + 2.f * x * d_squares + y * d_product);
}

}  // namespace impasto
