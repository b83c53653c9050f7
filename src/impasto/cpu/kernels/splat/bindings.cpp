// The Python module's functions for splat/kernels.h.
#include "splat/arguments.h"

#include "math/ssim.h"

namespace impasto {
namespace {

constexpr int kLargestSide = 1 << 16;

using LayerArrays = std::tuple<Array, MaybeArray, MaybeArray>;

Layers layers_of(const LayerArrays& arrays, const Tiles& tiles) {
  const auto& [colour, alpha, depth] = arrays;
  const int64_t height = tiles.bottom - tiles.top, width = tiles.width;
  return {data(colour, "colour", {3, height, width}),
          alpha ? data(*alpha, "alpha", {height, width}) : nullptr,
          depth ? data(*depth, "depth", {height, width}) : nullptr};
}

int64_t bound_project(int form, const Arrays& arrays, const MaybeArray& rows,
                      const RasterValues& raster, int degree, const Array& visible,
                      const Array& splats, int threads) {
  const GaussianArrays gaussians = gaussians_of(form, arrays);
  const RowList candidates = rows_of(rows, gaussians.count);
  sh_width(gaussians, degree);
  return project(gaussians, candidates, std::bit_cast<RasterSettings>(raster), degree,
                 data<int64_t>(visible, "visible", {candidates.count}),
                 data(splats, "splats", {candidates.count, kSplatWidth}), threads);
}

void bound_project_backward(int form, const Arrays& arrays, const Array& rows,
                            const RasterValues& raster, int degree, const Array& d_splats,
                            const Arrays& d_arrays, const MaybeArray& d_pose, int threads) {
  const GaussianArrays gaussians = gaussians_of(form, arrays);
  const GaussianArrays gradients = gaussians_of(form, d_arrays);
  const RowList visible = rows_of(rows, gaussians.count);
  require(gradients.count == visible.count && gradients.sh_width == sh_width(gaussians, degree),
          "the gradients do not match the visible rows");
  project_backward(gaussians, visible, std::bit_cast<RasterSettings>(raster), degree,
                   data(d_splats, "d_splats", {visible.count, kSplatGradientWidth}), gradients,
                   d_pose ? data(*d_pose, "d_pose", {3, 4}) : nullptr, threads);
}

// `least_alpha` and `least_transmittance` can only raise the usual cutoffs.
Tiles bound_bin_tiles(const Array& splats, int width, int top, int bottom, float least_alpha,
                      float least_transmittance, int threads) {
  require(width > 0 && width <= kLargestSide && top >= 0 && top < bottom && bottom <= kLargestSide,
          "an image's sides must be from 1 to 65536 pixels");
  require(length(splats) < INT32_MAX, "there are too many splats");
  const Cutoffs cutoffs{least_alpha > kLeastAlpha ? std::log2(least_alpha) : kLog2LeastAlpha,
                        std::max(kLeastTransmittance, least_transmittance)};
  return bin_tiles(data(splats, "splats", {length(splats), kSplatWidth}), length(splats), width,
                   top, bottom, cutoffs, threads);
}

void bound_blend(const Array& splats, const Tiles& tiles, const Colour& background,
                 const LayerArrays& image, int threads) {
  const Layers layers = layers_of(image, tiles);
  require(layers.alpha, "the image needs an alpha plane");
  blend(splats_of(splats, tiles), tiles, background.data(), layers, threads);
}

void bound_blend_backward(const Array& splats, const Tiles& tiles, const LayerArrays& image,
                          const LayerArrays& d_image, bool absgrad, const Array& d_splats,
                          int threads) {
  const Layers layers = layers_of(image, tiles), gradients = layers_of(d_image, tiles);
  require((layers.alpha || !gradients.alpha) && (layers.depth || !gradients.depth),
          "a plane that has a gradient must have been blended");
  blend_backward(splats_of(splats, tiles), tiles, layers, gradients, absgrad,
                 data(d_splats, "d_splats", {tiles.splat_count(), kSplatGradientWidth}), threads);
}

std::array<double, 2> bound_loss(const Array& image, const Array& target, float ssim_weight,
                                 const Array& d_image, int threads) {
  const int64_t planes = length(image), height = length(image, 1), width = length(image, 2);
  require(image.size() > 0 && height <= kLargestSide && width <= kLargestSide,
          "an image's sides must be from 1 to 65536 pixels");
  const auto shape = {planes, height, width};
  const LossTerms terms =
      photometric_loss(data(image, "image", shape), data(target, "target", shape), planes, height,
                       width, ssim_weight, data(d_image, "d_image", shape), threads);
  return {loss_value(terms.l1, terms.ssim, ssim_weight), terms.squared_error};
}

void bound_photo_target(const Array& image, const Array& pixels, const MaybeArray& mask,
                        const std::array<float, 14>& values, const Array& target, int threads) {
  const int64_t planes = length(pixels), height = length(image, 1), width = length(image, 2);
  require(planes == 3 || planes == 4, "pixels must have three or four planes");
  require(values[12] == float(width), "the camera must be as wide as the image");
  const uint8_t* levels = data<uint8_t>(pixels, "pixels", {planes, height, width});
  photo_target(data(image, "image", {3, height, width}), levels,
               planes == 4 ? levels + 3 * height * width : nullptr,
               mask ? data<uint8_t>(*mask, "mask", {height, width}) : nullptr, height * width,
               values, data(target, "target", {3, height, width}), threads);
}

std::array<float, 4> bound_gain_gradient(const Array& splats, const Array& d_splats,
                                         const std::array<float, 6>& values, int threads) {
  const int64_t count = length(splats);
  return gain_gradient(data(splats, "splats", {count, kSplatWidth}),
                       data(d_splats, "d_splats", {count, kSplatGradientWidth}), count, values,
                       threads);
}

// Values and both moments, with two dimensions each; then the rates of the columns to step.
using ParameterArrays = std::tuple<Array, Array, Array, Array>;

AdamArrays parameter_of(const ParameterArrays& arrays, const std::array<float, 2>& betas) {
  const auto& [values, first, second, rates] = arrays;
  const int64_t count = length(values), stride = length(values, 1), width = length(rates);
  require(width <= stride, "there are more rates than columns");
  const bool pooled = stride > kPooledWidth && length(first, 1) == kPooledWidth;
  require(!pooled || width >= kUnpooled, "pooled moments need three rates at least");
  return {data(values, "values", {count, stride}),
          data(first, "first moments", {count, pooled ? kPooledWidth : stride}),
          data(second, "second moments", {count, pooled ? kPooledWidth : stride}),
          int(stride),
          int(width),
          pooled,
          data(rates, "rates", {width}),
          {betas[0], betas[1]}};
}

void bound_overdraw_backward_add(const Array& splats, float weight, float largest_area,
                                 const Array& d_splats, int threads) {
  const int64_t count = length(splats);
  overdraw_backward_add(data(splats, "splats", {count, kSplatWidth}), count, weight, largest_area,
                        data(d_splats, "d_splats", {count, kSplatGradientWidth}), threads);
}

void bound_adam(const ParameterArrays& arrays, const std::array<float, 2>& betas, const Array& rows,
                const Array& gradients, int threads) {
  const AdamArrays parameter = parameter_of(arrays, betas);
  const RowList list = rows_of(rows, length(std::get<0>(arrays)));
  adam(parameter, list, data(gradients, "gradients", {list.count, parameter.width}), threads);
}

void bound_project_backward_adam(int form, const Arrays& arrays, const Array& rows,
                                 const RasterValues& raster, int degree, const Array& d_splats,
                                 const std::array<ParameterArrays, 5>& parameter_arrays,
                                 const std::array<float, 2>& betas, int threads) {
  const GaussianArrays gaussians = gaussians_of(form, arrays);
  const RowList visible = rows_of(rows, gaussians.count);
  const int widths[] = {3, 3, 4, 1, sh_width(gaussians, degree)};
  std::array<AdamArrays, 5> parameters;
  for (int i = 0; i < 5; ++i) {
    parameters[i] = parameter_of(parameter_arrays[i], betas);
    require(gaussians.form == Form::kStored && parameters[i].width == widths[i] &&
                (i == 4 || parameters[i].stride == widths[i]) &&
                length(std::get<0>(parameter_arrays[i])) == gaussians.count,
            "the parameters and their rates do not match the Gaussians");
  }
  project_backward_adam(gaussians, visible, std::bit_cast<RasterSettings>(raster), degree,
                        data(d_splats, "d_splats", {visible.count, kSplatGradientWidth}),
                        parameters, threads);
}

}  // namespace

void define_splat_kernels(nb::module_& m) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Tiles>(m, "Tiles")
      .def_ro("width", &Tiles::width)
      .def_ro("top", &Tiles::top)
      .def_ro("bottom", &Tiles::bottom);
  using nb::arg;
  m.def("project", bound_project, arg("form"), arg("gaussians"), arg("rows").none(), arg("raster"),
        arg("degree"), arg("visible"), arg("splats"), arg("threads"), unlocked);
  m.def("project_backward", bound_project_backward, arg("form"), arg("gaussians"), arg("rows"),
        arg("raster"), arg("degree"), arg("d_splats"), arg("gradients"), arg("d_pose").none(),
        arg("threads"), unlocked);
  m.def("bin_tiles", bound_bin_tiles, unlocked);
  m.def("blend", bound_blend, unlocked);
  m.def("blend_backward", bound_blend_backward, unlocked);
  m.def("photometric_loss", bound_loss, unlocked);
  m.def("photo_target", bound_photo_target, arg("image"), arg("pixels"), arg("mask").none(),
        arg("values"), arg("target"), arg("threads"), unlocked);
  m.def("gain_gradient", bound_gain_gradient, unlocked);
  m.def("overdraw_backward_add", bound_overdraw_backward_add, unlocked);
  m.def("adam", bound_adam, unlocked);
  m.def("project_backward_adam", bound_project_backward_adam, unlocked);
}

}  // namespace impasto
