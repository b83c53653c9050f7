// The kernels that single methods add to the pipeline of splat/, for methods/bindings.cpp.
// The protocols in ops/interfaces document what each computes.
#pragma once

#include "splat/kernels.h"

namespace impasto {

// Gaussians, their changes and `totals` are in the stored form, with a row for every Gaussian.
void project_tangent(const GaussianArrays& gaussians, RowList visible, const RasterSettings& raster,
                     int degree, const GaussianArrays& changes, float* splat_changes, int threads);

void project_backward_add(const GaussianArrays& gaussians, RowList visible,
                          const RasterSettings& raster, int degree, const float* d_splats,
                          const GaussianArrays& totals, int threads);

void project_diagonal_add(const GaussianArrays& gaussians, RowList visible,
                          const RasterSettings& raster, int degree, const float* curvatures,
                          const GaussianArrays& totals, int threads);

void blend_tangent(const float* splats, const Tiles& tiles, const float* background,
                   const float* changes, float* change, int threads);

void blend_normal(const float* splats, const Tiles& tiles, const float* background,
                  const float* changes, const float* weights, float* d_splats, int threads);

void blend_curvature(const float* splats, const Tiles& tiles, const float* image,
                     const float* weights, float* curvatures, int threads);

void splitting_add(const float* means, RowList visible, const RasterSettings& raster,
                   const float* splats, const float* d_splats, float* totals, int threads);

void least_eigenpairs(const float* matrices, int64_t count, float* pairs, int threads);

void project_planes(const GaussianArrays& gaussians, RowList visible, const RasterSettings& raster,
                    float* planes, int threads);

// `gradients` has a row for each of `visible`.
void project_planes_backward_add(const GaussianArrays& gaussians, RowList visible,
                                 const RasterSettings& raster, const float* d_planes,
                                 const GaussianArrays& gradients, int threads);

void median_splats(const float* splats, const Tiles& tiles, int32_t* found, int threads);

constexpr int kCodeWidth = 4, kMostChannels = 512, kMostCosines = 8;
constexpr float kLeastSquare = 1e-12f;

struct Codes {
  const int16_t* indices;
  const float* weights;
  int width, channels;
};

// `image` starts as zeros.
void blend_codes(const float* splats, const Tiles& tiles, const Codes& codes, float* image,
                 int threads);

void blend_cosines(const float* splats, const Tiles& tiles, const Codes& codes, const float* gram,
                   const float* products, int count, const float* background, Layers image,
                   float* cosines, int threads);

void blend_codes_backward(const float* splats, const Tiles& tiles, const Codes& codes,
                          const float* d_image, float* d_weights, int threads);

// Gaussians in space and time without their SH, or their gradients.
struct MovingArrays {
  int64_t count;
  float *means, *log_scales, *rotors, *opacities;
};

struct SliceArrays {
  float *means, *factors, *opacities, *velocities;
};

// `slices` and `alive` have room for every row. Returns how many are alive.
int64_t slice(const MovingArrays& moving, float time, const SliceArrays& slices, int64_t* alive,
              int threads);

// `d` and `gradients` have a row for each of `alive`.
void slice_backward(const MovingArrays& moving, float time, RowList alive, const SliceArrays& d,
                    const MovingArrays& gradients, int threads);

}  // namespace impasto
