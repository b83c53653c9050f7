// The Python module's functions for methods/kernels.h.
#include "methods/kernels.h"
#include "splat/arguments.h"

namespace impasto {
namespace {

constexpr int kCurvatureWidth = triangular(9), kSplittingWidth = triangular(3), kPlaneWidth = 4;

// What every product with projection's Jacobian is given. `dense` is the shape of the Gaussians.
struct Linearised {
  GaussianArrays gaussians, dense;
  RowList visible;

  Linearised(const Arrays& arrays, const Array& rows, int degree, const Arrays& dense_arrays)
      : gaussians(gaussians_of(int(Form::kStored), arrays)),
        dense(gaussians_of(int(Form::kStored), dense_arrays)),
        visible(rows_of(rows, gaussians.count)) {
    sh_width(gaussians, degree);
    require(dense.count == gaussians.count && dense.sh_width == gaussians.sh_width,
            "changes and totals must have the shapes of the Gaussians");
  }
};

void bound_project_tangent(const Arrays& arrays, const Array& rows, const RasterValues& raster,
                           int degree, const Array& splat_changes, const Arrays& changes,
                           int threads) {
  const auto [gaussians, dense, visible] = Linearised(arrays, rows, degree, changes);
  project_tangent(gaussians, visible, std::bit_cast<RasterSettings>(raster), degree, dense,
                  data(splat_changes, "changes", {visible.count, kSplatWidth}), threads);
}

template <auto kKernel, int kWidth>
void bound_adding(const Arrays& arrays, const Array& rows, const RasterValues& raster, int degree,
                  const Array& of_splats, const Arrays& totals, int threads) {
  const auto [gaussians, dense, visible] = Linearised(arrays, rows, degree, totals);
  const char* name = kWidth == kCurvatureWidth ? "curvatures" : "d_splats";
  kKernel(gaussians, visible, std::bit_cast<RasterSettings>(raster), degree,
          data(of_splats, name, {visible.count, kWidth}), dense, threads);
}

float* colours_of(const Array& array, const char* name, const Tiles& tiles) {
  return data(array, name, {3, tiles.bottom - tiles.top, tiles.width});
}

float* of_splats(const Array& array, const char* name, const Tiles& tiles, int width) {
  return data(array, name, {tiles.splat_count(), width});
}

void bound_blend_tangent(const Array& splats, const Tiles& tiles, const Colour& background,
                         const Array& changes, const Array& change, int threads) {
  blend_tangent(splats_of(splats, tiles), tiles, background.data(),
                of_splats(changes, "changes", tiles, kSplatWidth),
                colours_of(change, "change", tiles), threads);
}

void bound_blend_normal(const Array& splats, const Tiles& tiles, const Colour& background,
                        const Array& changes, const Array& weights, const Array& d_splats,
                        int threads) {
  blend_normal(splats_of(splats, tiles), tiles, background.data(),
               of_splats(changes, "changes", tiles, kSplatWidth),
               colours_of(weights, "weights", tiles),
               of_splats(d_splats, "d_splats", tiles, kSplatGradientWidth), threads);
}

void bound_blend_curvature(const Array& splats, const Tiles& tiles, const Array& image,
                           const Array& weights, const Array& curvatures, int threads) {
  blend_curvature(splats_of(splats, tiles), tiles, colours_of(image, "image", tiles),
                  colours_of(weights, "weights", tiles),
                  of_splats(curvatures, "curvatures", tiles, kCurvatureWidth), threads);
}

void bound_splitting_add(const Array& means, const Array& rows, const RasterValues& raster,
                         const Array& splats, const Array& d_splats, const Array& totals,
                         int threads) {
  const int64_t count = length(means);
  const RowList visible = rows_of(rows, count);
  splitting_add(data(means, "means", {count, 3}), visible, std::bit_cast<RasterSettings>(raster),
                data(splats, "splats", {visible.count, kSplatWidth}),
                data(d_splats, "d_splats", {visible.count, kSplatGradientWidth}),
                data(totals, "totals", {count, kSplittingWidth}), threads);
}

void bound_least_eigenpairs(const Array& matrices, const Array& pairs, int threads) {
  const int64_t count = length(matrices);
  least_eigenpairs(data(matrices, "matrices", {count, kSplittingWidth}), count,
                   data(pairs, "pairs", {count, 4}), threads);
}

void bound_project_planes(int form, const Arrays& arrays, const Array& rows,
                          const RasterValues& raster, const Array& planes, int threads) {
  const GaussianArrays gaussians = gaussians_of(form, arrays);
  const RowList visible = rows_of(rows, gaussians.count);
  project_planes(gaussians, visible, std::bit_cast<RasterSettings>(raster),
                 data(planes, "planes", {visible.count, kPlaneWidth}), threads);
}

void bound_project_planes_backward_add(const Arrays& arrays, const Array& rows,
                                       const RasterValues& raster, const Array& d_planes,
                                       const Arrays& sums, int threads) {
  const GaussianArrays gaussians = gaussians_of(int(Form::kStored), arrays),
                       gradients = gaussians_of(int(Form::kStored), sums);
  const RowList visible = rows_of(rows, gaussians.count);
  require(gradients.count == visible.count, "gradients must have a row for each of rows");
  project_planes_backward_add(gaussians, visible, std::bit_cast<RasterSettings>(raster),
                              data(d_planes, "d_planes", {visible.count, kPlaneWidth}), gradients,
                              threads);
}

void bound_median_splats(const Array& splats, const Tiles& tiles, const Array& found, int threads) {
  median_splats(splats_of(splats, tiles), tiles,
                data<int32_t>(found, "found", {tiles.bottom - tiles.top, tiles.width}), threads);
}

using FourArrays = std::array<Array, 4>;

MovingArrays moving_of(const FourArrays& arrays, int64_t n) {
  return {n, data(arrays[0], "means", {n, 4}), data(arrays[1], "log_scales", {n, 4}),
          data(arrays[2], "rotors", {n, 8}), data(arrays[3], "opacity_logits", {n})};
}

SliceArrays slices_of(const FourArrays& arrays, int64_t n) {
  return {data(arrays[0], "means", {n, 3}), data(arrays[1], "factors", {n, 3, 3}),
          data(arrays[2], "opacities", {n}), data(arrays[3], "velocities", {n, 3})};
}

int64_t bound_slice(const FourArrays& moving, float time, const FourArrays& slices,
                    const Array& alive, int threads) {
  const int64_t count = length(moving[0]);
  return slice(moving_of(moving, count), time, slices_of(slices, count),
               data<int64_t>(alive, "alive", {count}), threads);
}

void bound_slice_backward(const FourArrays& moving, float time, const Array& rows,
                          const FourArrays& d_slices, const FourArrays& gradients, int threads) {
  const RowList alive = rows_of(rows, length(moving[0]));
  slice_backward(moving_of(moving, length(moving[0])), time, alive,
                 slices_of(d_slices, alive.count), moving_of(gradients, alive.count), threads);
}

Codes codes_of(const Tiles& tiles, const Array& indices, const Array& weights, int64_t channels) {
  const int64_t count = tiles.splat_count(), width = length(indices, 1);
  const int16_t* first = data<int16_t>(indices, "indices", {count, width});
  int faults = 0;  // negative if any is out of range
  for (int64_t i = 0; i < count * width; ++i) faults |= first[i] | (int(channels) - 1 - first[i]);
  require(channels <= kMostChannels && width <= kMostChannels && faults >= 0,
          "codes must name atoms of a dictionary of up to 512");
  return {first, data(weights, "weights", {count, width}), int(width), int(channels)};
}

float* channels_of(const Array& image, const Tiles& tiles) {
  return data(image, "image", {length(image), tiles.bottom - tiles.top, tiles.width});
}

void bound_blend_codes(const Array& splats, const Tiles& tiles, const Array& indices,
                       const Array& weights, const Array& image, int threads) {
  blend_codes(splats_of(splats, tiles), tiles, codes_of(tiles, indices, weights, length(image)),
              channels_of(image, tiles), threads);
}

void bound_blend_cosines(const Array& splats, const Tiles& tiles, const Array& indices,
                         const Array& weights, const Array& gram, const Array& products,
                         const Colour& background, const std::array<Array, 3>& image,
                         const Array& cosines, int threads) {
  const int64_t atoms = length(gram), count = length(cosines);
  require(count <= kMostCosines, "at most 8 cosines are blended at once");
  require(length(indices, 1) == kCodeWidth, "cosines are blended from codes of four");
  const int64_t height = tiles.bottom - tiles.top, width = tiles.width;
  const Layers layers{data(image[0], "colour", {3, height, width}),
                      data(image[1], "alpha", {height, width}),
                      data(image[2], "depth", {height, width})};
  blend_cosines(splats_of(splats, tiles), tiles, codes_of(tiles, indices, weights, atoms),
                data(gram, "gram", {atoms, atoms}), data(products, "products", {atoms, count}),
                int(count), background.data(), layers, channels_of(cosines, tiles), threads);
}

void bound_blend_codes_backward(const Array& splats, const Tiles& tiles, const Array& indices,
                                const Array& d_image, const Array& d_weights, int threads) {
  blend_codes_backward(splats_of(splats, tiles), tiles,
                       codes_of(tiles, indices, d_weights, length(d_image)),
                       channels_of(d_image, tiles),
                       data(d_weights, "d_weights", {tiles.splat_count(), kCodeWidth}), threads);
}

}  // namespace

void define_method_kernels(nb::module_& m) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  m.def("project_tangent", bound_project_tangent, unlocked);
  m.def("project_backward_add", bound_adding<project_backward_add, kSplatGradientWidth>, unlocked);
  m.def("project_diagonal_add", bound_adding<project_diagonal_add, kCurvatureWidth>, unlocked);
  m.def("blend_tangent", bound_blend_tangent, unlocked);
  m.def("blend_normal", bound_blend_normal, unlocked);
  m.def("blend_curvature", bound_blend_curvature, unlocked);
  m.def("splitting_add", bound_splitting_add, unlocked);
  m.def("least_eigenpairs", bound_least_eigenpairs, unlocked);
  m.def("project_planes", bound_project_planes, unlocked);
  m.def("project_planes_backward_add", bound_project_planes_backward_add, unlocked);
  m.def("median_splats", bound_median_splats, unlocked);
  m.def("blend_codes", bound_blend_codes, unlocked);
  m.def("blend_cosines", bound_blend_cosines, unlocked);
  m.def("blend_codes_backward", bound_blend_codes_backward, unlocked);
  m.def("slice", bound_slice, unlocked);
  m.def("slice_backward", bound_slice_backward, unlocked);
}

}  // namespace impasto
