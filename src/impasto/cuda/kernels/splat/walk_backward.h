// The backward walk through a tile. Summing twelve gradients over a warp for each splat would cost
// more than finding them, so a group is taken twice. First a thread is a pixel, and follows the
// light through the group's splats. Then it is one splat in one row of the patch, and adds up.
#pragma once

#include "splat/walk.h"

namespace impasto {

static_assert(Group::kSize == kPatchWidth, "a thread's row of the patch is the same both times");

// The gradient of one pixel.
struct alignas(16) PixelGradient {
  Vec3<float> colour;
  float depth;
};

struct BackwardBatch {
  // Two more than a warp, so that a group's rows fall in different banks and stay 16-aligned.
  struct alignas(16) Shares {
    Share<float> of_pixel[kWarp + 2];
  };

  Batch batch;
  Shares shares[kPatches][Group::kSize];
  PixelGradient d_pixels[kThreads + kThreads / kPatchWidth];  // with a gap after each row
};

// Each of a patch's four rows holds twelve terms for its splat. Row r gets the sums of terms r,
// 4 + r and 8 + r, so that the four add to one 16-byte piece of the gradient at a time.
IMPASTO_INLINE void add_over_rows(const SplatGradient<float>& gradient, int splat, int width,
                                  float* d_splats) {
  float terms[kSplatGradientWidth];
  store_row(terms, 0, gradient);
  IMPASTO_UNROLL
  for (int first = 0; first < kSplatGradientWidth; first += kPatchHeight) {
    const float* four = terms + first;
    const float sum = add_across(add_across(four[0], four[2], 2 * kPatchWidth),
                                 add_across(four[1], four[3], 2 * kPatchWidth), kPatchWidth);
    const int column = first + lane() / kPatchWidth;
    if (splat >= 0 && column < width && sum != 0.f)
      atomicAdd(d_splats + int64(splat) * kSplatGradientWidth + column, sum);
  }
}

// `transmittance` and `behind` are as they were before the segment; see `share_of`.
IMPASTO_INLINE void walk_backward(const float* splats, const Pixel& pixel, Segment segment,
                                  float transmittance, float behind, const PixelGradient d,
                                  bool absgrad, BackwardBatch& shared, float* d_splats) {
  BackwardBatch::Shares* shares = shared.shares[Pixel::patch()];
  PixelGradient* d_row = shared.d_pixels + threadIdx.x / kPatchWidth * (kPatchWidth + 1);
  const int mine = lane() % Group::kSize, row_start = lane() - mine;
  d_row[mine] = d;
  const auto visit = [&](const Group& listed) {
    // Where no light is left, `behind` is only rounding error, which Adam would magnify.
    if (transmittance == 0.f) behind = 0.f;
    const Group group = listed;
    Share<float> found[Group::kSize];
    IMPASTO_UNROLL
    for (int i = 0; i < Group::kSize; ++i) {
      const Intersection isect = shared.batch.isects[group.slots[i]];
      const float shade = dot(isect.colour, d.colour) + isect.depth * d.depth;
      found[i] = share_of(Pixel::sample(isect), shade, transmittance, behind);
    }
    IMPASTO_UNROLL
    for (int i = 0; i < Group::kSize; ++i) shares[i].of_pixel[lane()] = found[i];
    __syncwarp();

    const Intersection isect = shared.batch.isects[listed.slots[mine]];
    Moments<float> sums{};
    IMPASTO_UNROLL
    for (int i = 0; i < kPatchWidth; ++i) {
      const Share<float> share = shares[mine].of_pixel[row_start + i];
      const PixelGradient d_pixel = d_row[i];
      sums.add<true>(isect.falloff.sample(float(Pixel::patch_left()) + i, Pixel::y()),
                     isect.falloff.shear, share.d_log_alpha);
      sums.d_colour = sums.d_colour + share.weight * d_pixel.colour;
      sums.d_depth += share.weight * d_pixel.depth;
    }
    __syncwarp();
    add_over_rows(sums.gradient(shape_of(isect.falloff)), isect.splat,
                  absgrad ? kSplatGradientWidth : kSplatWidth, d_splats);
  };
  walk_groups(splats, pixel, segment, transmittance, shared.batch, [](int) {}, visit);
}

}  // namespace impasto
