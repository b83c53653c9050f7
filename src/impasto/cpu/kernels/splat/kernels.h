// What the kernels offer to splat/bindings.cpp, which checks every size before it calls them.
// ops/interfaces/splat.py documents what each computes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "rows.h"

#include "math/adam.h"
#include "math/blending.h"
#include "math/forms.h"

namespace impasto {

// Gaussians in one of the forms of core/gaussians.py, or their gradients.
struct GaussianArrays {
  Form form;
  int64_t count;
  float* means;
  float* shapes;  // log scales, scales or factors
  float* quats;   // null beside factors
  float* opacities;
  float* sh;
  int sh_width;  // floats a row
};

struct RowList {
  const int64_t* rows;  // null stands for 0, 1, 2, ...
  int64_t count;
};

// Fills `visible` and `splats`, which have room for every candidate, and returns how many it kept.
int64_t project(const GaussianArrays& gaussians, RowList candidates, const RasterSettings& raster,
                int degree, int64_t* visible, float* splats, int threads);

// `d_pose` is null, or takes 12 floats.
void project_backward(const GaussianArrays& gaussians, RowList visible,
                      const RasterSettings& raster, int degree, const float* d_splats,
                      const GaussianArrays& gradients, float* d_pose, int threads);

constexpr int kTileSize = 32;

// A block of pixels leaves out a splat that is fainter than this, and stops with less light than
// this.
struct Cutoffs {
  float log2_alpha = kLog2LeastAlpha, transmittance = kLeastTransmittance;

  bool is_rough() const { return log2_alpha > kLog2LeastAlpha; }
};

// The splats that may touch each tile of a band of pixel rows, nearest first.
struct Tiles {
  struct Entry {
    uint32_t depth_key;
    int32_t splat;
    int32_t slot;  // where this tile leaves its part of the splat's gradient
  };

  int width, top, bottom;
  Cutoffs cutoffs;
  int across;                        // tiles in a row
  std::vector<int32_t> starts;       // of each tile's entries, and their end
  std::vector<int32_t> first_slots;  // of each splat, and their end
  std::vector<int32_t> busiest_first;
  std::unique_ptr<Entry[]> entries;

  int64_t splat_count() const { return int64_t(first_slots.size()) - 1; }
  int64_t plane_size() const { return int64_t(width) * (bottom - top); }
};

Tiles bin_tiles(const float* splats, int64_t count, int width, int top, int bottom, Cutoffs cutoffs,
                int threads);

// Layers of an image, or of its gradient. Null marks one that is not wanted, or is all zeros.
struct Layers {
  float* colour;  // three planes
  float* alpha;
  float* depth;
};

void blend(const float* splats, const Tiles& tiles, const float* background, Layers image,
           int threads);

void blend_backward(const float* splats, const Tiles& tiles, Layers image, Layers d_image,
                    bool absgrad, float* d_splats, int threads);

struct LossTerms {
  double l1, ssim, squared_error;
};

LossTerms photometric_loss(const float* image, const float* target, int planes, int height,
                           int width, float ssim_weight, float* d_image, int threads);

// `alpha` and `mask` may be null. `values` are the fields of TargetSettings.
void photo_target(const float* image, const uint8_t* pixels, const uint8_t* alpha,
                  const uint8_t* mask, int64_t count, const std::array<float, 14>& values,
                  float* target, int threads);

// `values` are the fields of Intrinsics.
std::array<float, 4> gain_gradient(const float* splats, const float* d_splats, int64_t count,
                                   const std::array<float, 6>& values, int threads);

void overdraw_backward_add(const float* splats, int64_t count, float weight, float largest_area,
                           float* d_splats, int threads);

// One parameter, of `stride` floats a row. The first `width` of them are stepped.
struct AdamArrays {
  float* values;
  float* first;
  float* second;
  int stride, width;
  bool pooled;         // if so, the moments have kPooledWidth floats a row
  const float* rates;  // one for each stepped column
  Betas betas;
};

// `gradients` has one row for each of `rows`, which must be distinct.
void adam(const AdamArrays& parameter, RowList rows, const float* gradients, int threads);

// project_backward, then adam on the five arrays of `gaussians`, with no gradient leaving the
// cache.
void project_backward_adam(const GaussianArrays& gaussians, RowList visible,
                           const RasterSettings& raster, int degree, const float* d_splats,
                           const std::array<AdamArrays, 5>& parameters, int threads);

}  // namespace impasto
