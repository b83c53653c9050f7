// Projection and its backward pass, with one Gaussian in each lane.
#include <array>
#include <bit>
#include <numeric>

#include "kept_memory.h"
#include "methods/kernels.h"
#include "parallel.h"
#include "splat/adam_step.h"
#include "splat/gaussian_batch.h"

#include "math/harmonics.h"

namespace impasto {
namespace {

constexpr int64_t kChunk = 1024;

struct Geometry {
  Floats x, y, ux, uy, vy, opacity, depth, padding;

  static IMPASTO_INLINE Geometry of(const Splat<Floats>& s) {
    return {s.x, s.y, s.ux, s.uy, s.vy, s.opacity, s.depth, s.depth};
  }

  IMPASTO_INLINE Splat<Floats> splat() const { return {x, y, ux, uy, vy, opacity, {}, depth}; }
};

// Bounds on how far from its centre a splat shows, in pixels: for a Gaussian's largest scale over
// its depth, and for the blur.
struct Reach {
  static constexpr float kDeviations = 3.5f;  // α is below kLeastAlpha past 3.33
  float across, down, of_blur;

  explicit Reach(const RasterSettings& raster) : of_blur(1 + kDeviations * std::sqrt(raster.blur)) {
    const auto [right, below, ahead] = raster.rotation<float>();
    const auto length = [](Vec3<float> row) { return std::sqrt(dot(row, row)); };
    const float slant = kJacobianReach / 2 * length(ahead);
    across = kDeviations * (std::abs(raster.fx) * length(right) + slant * raster.width);
    down = kDeviations * (std::abs(raster.fy) * length(below) + slant * raster.height);
  }
};

// False only for Gaussians that are sure to be out of view. It takes a fifth of a projection's
// work, and rows are sorted in space, so whole batches are often out of view together.
IMPASTO_INLINE Mask may_be_visible(const GaussianArrays& gaussians, const Batch& rows,
                                   const RasterSettings& raster, const Reach& reach) {
  if (gaussians.form != Form::kStored) return rows.real_lanes();
  const auto mean = load_rows<Vec3<Floats>>(gaussians.means, rows);
  const auto logs = load_rows<Vec3<Floats>>(gaussians.shapes, rows);
  const Floats scale = exponential(maximum(maximum(logs.x, logs.y), logs.z));
  const Vec3<Floats> seen = raster.rotation<Floats>() * mean + raster.shift<Floats>();
  const Floats x = seen.x, y = seen.y, z = seen.z;  // Clang 14 cannot capture structured bindings
  // The distances from the middle of the picture are in pixels times depth.
  const auto within = [&](Floats along, float focal, float centre, float side, float by_scale) {
    return absolute(focal * along + (centre - side / 2) * z) <
           (side / 2 + reach.of_blur) * z + by_scale * scale;
  };
  return (z > 0.f) & within(x, raster.fx, raster.cx, raster.width, reach.across) &
         within(y, raster.fy, raster.cy, raster.height, reach.down);
}

// Lists the positions in [first, end) whose candidates are visible. Their splats, as yet with no
// colour, are left at the same positions of `every`.
int64_t project_geometry(const GaussianArrays& gaussians, const int64_t* candidates, int64_t first,
                         int64_t end, const RasterSettings& raster, float* every,
                         int64_t* visible) {
  const Reach reach(raster);
  int64_t kept = 0;
  bool in_view = false;
  for (; first < end; first += kLanes) {
    const Batch places(first, end), rows = places.through(candidates);
    if (!in_view && !bits_of(may_be_visible(gaussians, rows, raster, reach))) continue;
    const Projection projection(raster, load_gaussians(gaussians, rows).gaussian);
    store_rows(every, places, Geometry::of(projection.splat));
    const int more = list_rows(places, projection.is_visible(raster), visible + kept);
    kept += more;
    in_view = more > 0;
  }
  return kept;
}

template <int K>
void shade(const GaussianArrays& gaussians, const float* every, const int64_t* positions,
           RowList visible, const RasterSettings& raster, float* splats) {
  for (int64_t first = 0; first < visible.count; first += kLanes) {
    const Batch places(first, visible.count), rows = places.through(visible.rows);
    prefetch_rows(gaussians.sh, gaussians.sh_width, 3 * K, visible.rows, first + 2 * kLanes,
                  visible.count);
    const auto mean = load_rows<Vec3<Floats>>(gaussians.means, rows);
    Floats sh[3 * K];
    load_columns<3 * K>(gaussians.sh, gaussians.sh_width, rows, sh);
    Splat<Floats> splat = load_rows<Geometry>(every, places.through(positions)).splat();
    Shading<K, Floats>(raster.offset_from_eye(mean), sh).set_colour(splat);
    store_rows(splats, places, splat);
  }
}

using PoseSums = std::array<Quad, 3>;

// Row i of `d_splats` and of `gradients` belongs to visible[i], for i in [first, end).
template <int K>
void backward_rows(const GaussianArrays& gaussians, const int64_t* visible, int64_t first,
                   int64_t end, const RasterSettings& raster, const float* d_splats,
                   const GaussianArrays& gradients, PoseSums* pose_sums) {
  for (; first < end; first += kLanes) {
    const Batch places(first, end), rows = places.through(visible);
    const Parametrised<Floats> source = load_gaussians(gaussians, rows);
    const Gaussian<Floats>& gaussian = source.gaussian;
    auto d_splat = load_rows<Splat<Floats>>(d_splats, places, kSplatGradientWidth);
    Floats sh[3 * K];
    load_columns<3 * K>(gaussians.sh, gaussians.sh_width, rows, sh);
    const Shading<K, Floats> shading(raster.offset_from_eye(gaussian.mean), sh);
    const Vec3<Floats> d_offset = shading.backward(sh, d_splat, sh);
    store_columns<3 * K>(gradients.sh, 3 * K, places, sh);

    PoseGradient<Floats> d_pose;
    store_gradients(
        gradients, places, source,
        Projection(raster, gaussian).backward(raster, gaussian, d_splat, d_offset, d_pose));
    if (!pose_sums) continue;
    const auto [turn, shift] = only_where(places.real_lanes(), d_pose);
    (*pose_sums)[0] += lane_sums(turn.x.x, turn.x.y, turn.x.z, shift.x);
    (*pose_sums)[1] += lane_sums(turn.y.x, turn.y.y, turn.y.z, shift.y);
    (*pose_sums)[2] += lane_sums(turn.z.x, turn.z.y, turn.z.z, shift.z);
  }
}

template <class Record>
IMPASTO_INLINE void step_rows(const AdamArrays& p, const Batch& rows, Record value,
                              const Record& gradient) {
  step_columns<kColumnsOf<Record>>(p, 0, rows, columns_of(value), columns_of(gradient));
  store_rows(p.values, rows, value);
}

// Steps the rows' SH, and returns the gradient of `offset`.
template <int K>
__attribute__((noinline)) Vec3<Floats> step_colour(const AdamArrays& p, const Batch& rows,
                                                   Vec3<Floats> offset, Splat<Floats>& d_splat) {
  Floats sh[3 * K], d_sh[3 * K];
  load_columns<3 * K>(p.values, p.stride, rows, sh);
  const Vec3<Floats> d_offset = Shading<K, Floats>(offset, sh).backward(sh, d_splat, d_sh);
  if (!p.pooled) {
    alignas(64) float gradients[kLanes * 3 * K];
    const Batch places(0, rows.size);
    store_columns<3 * K>(gradients, 3 * K, places, d_sh);
    adam_batch(p, rows, gradients, places);
    return d_offset;
  }
  Floats squares[3] = {0.f, 0.f, 0.f};
  IMPASTO_UNROLL
  for (int k = 1; k < K; ++k)
    for (int c = 0; c < 3; ++c) squares[c] = squares[c] + d_sh[3 * k + c] * d_sh[3 * k + c];
  const Floats factor = step_pooled(p, rows, sh, d_sh, squares[0] + squares[1] + squares[2]);
  IMPASTO_UNROLL
  for (int k = 1; k < K; ++k)
    for (int i = 3 * k; i < 3 * k + 3; ++i) sh[i] = sh[i] - factor * (p.rates[i] * d_sh[i]);
  store_columns<3 * K>(p.values, p.stride, rows, sh);
  return d_offset;
}

}  // namespace

int64_t project(const GaussianArrays& gaussians, RowList candidates, const RasterSettings& raster,
                int degree, int64_t* visible, float* splats, int threads) {
  // Culling first spares the hidden rows' SH, and tells each chunk where its splats go.
  std::vector<int64_t> starts(divide_up(candidates.count, kChunk) + 1);
  const std::unique_ptr<int64_t[]> lists(new int64_t[candidates.count]);
  float* every = kept_memory<float, Geometry>(candidates.count * kColumnsOf<Geometry>);
  parallel_chunks(
      threads, candidates.count, kChunk, [&](int64_t chunk, int64_t first, int64_t end) {
        starts[chunk + 1] =
            project_geometry(gaussians, candidates.rows, first, end, raster, every, &lists[first]);
      });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  with_sh_count(degree, [&](auto k) {
    parallel_chunks(threads, candidates.count, kChunk, [&](int64_t chunk, int64_t first, int64_t) {
      const int64_t start = starts[chunk], count = starts[chunk + 1] - start, *list = &lists[first];
      for (int64_t i = 0; i < count; ++i)
        visible[start + i] = candidates.rows ? candidates.rows[list[i]] : list[i];
      shade<k.value>(gaussians, every, list, {visible + start, count}, raster,
                     splats + start * kSplatWidth);
    });
  });
  return starts.back();
}

void project_backward(const GaussianArrays& gaussians, RowList visible,
                      const RasterSettings& raster, int degree, const float* d_splats,
                      const GaussianArrays& gradients, float* d_pose, int threads) {
  std::vector<PoseSums> parts(divide_up(visible.count, kChunk));
  with_sh_count(degree, [&](auto k) {
    parallel_chunks(threads, visible.count, kChunk, [&](int64_t chunk, int64_t first, int64_t end) {
      backward_rows<k.value>(gaussians, visible.rows, first, end, raster, d_splats, gradients,
                             d_pose ? &parts[chunk] : nullptr);
    });
  });
  if (!d_pose) return;
  for (int i = 0; i < 12; ++i) {
    double sum = 0;
    for (const PoseSums& part : parts) sum += part[i / 4][i % 4];
    d_pose[i] = float(sum);
  }
}

void project_backward_add(const GaussianArrays& gaussians, RowList visible,
                          const RasterSettings& raster, int degree, const float* d_splats,
                          const GaussianArrays& totals, int threads) {
  with_sh_count(degree, [&](auto k) {
    parallel_batches(threads, visible.count, [&](const Batch& places) {
      const int64_t first = places.row[0];
      for (const GaussianArrays* arrays : {&gaussians, &totals})
        prefetch_rows(arrays->sh, arrays->sh_width, 3 * k.value, visible.rows, first + kLanes,
                      visible.count);
      StagedRows<k.value> staged;
      backward_rows<k.value>(gaussians, visible.rows + first, 0, places.size, raster,
                             d_splats + first * kSplatGradientWidth, staged.arrays(), nullptr);
      staged.add_to(totals, places.through(visible.rows));
    });
  });
}

void project_backward_adam(const GaussianArrays& gaussians, RowList visible,
                           const RasterSettings& raster, int degree, const float* d_splats,
                           const std::array<AdamArrays, 5>& parameters, int threads) {
  auto* step_sh = step_colour<1>;
  with_sh_count(degree, [&](auto k) { step_sh = step_colour<k.value>; });
  parallel_batches(threads, visible.count, [&](const Batch& places) {
    const Batch rows = places.through(visible.rows);
    const AdamArrays& sh = parameters.back();
    prefetch_rows(sh.values, sh.stride, sh.width, visible.rows, places.row[0] + kLanes,
                  visible.count);
    const auto mean = load_rows<Vec3<Floats>>(gaussians.means, rows);
    auto d_splat = load_rows<Splat<Floats>>(d_splats, places, kSplatGradientWidth);
    const Vec3<Floats> d_offset = step_sh(sh, rows, raster.offset_from_eye(mean), d_splat);

    const auto scale = load_rows<Vec3<Floats>>(gaussians.shapes, rows);
    const auto quat = load_rows<Quat<Floats>>(gaussians.quats, rows);
    const auto opacity = load_rows<Floats>(gaussians.opacities, rows);
    const Parametrised<Floats> source(Form::kStored, mean, scale, quat, opacity);
    PoseGradient<Floats> unused;
    const Gaussian<Floats> d = Projection(raster, source.gaussian)
                                   .backward(raster, source.gaussian, d_splat, d_offset, unused);
    step_rows(parameters[0], rows, mean, d.mean);
    step_rows(parameters[1], rows, scale, source.scale_gradient(d));
    step_rows(parameters[2], rows, quat, source.quat_gradient(d));
    step_rows(parameters[3], rows, opacity, source.opacity_gradient(d));
  });
}

}  // namespace impasto
