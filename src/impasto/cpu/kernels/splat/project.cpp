// Projection and its backward pass, with one Gaussian in each lane.
#include <array>
#include <bit>
#include <numeric>

#include "methods/kernels.h"
#include "parallel.h"
#include "splat/gaussian_batch.h"

#include "math/harmonics.h"

namespace impasto {
namespace {

constexpr int64_t kChunk = 1024;

int64_t list_visible(const GaussianArrays& gaussians, const int64_t* candidates, int64_t first,
                     int64_t end, const RasterSettings& raster, int64_t* visible) {
  int64_t kept = 0;
  for (; first < end; first += kLanes) {
    const Batch rows = Batch(first, end).through(candidates);
    const Projection projection(raster, load_gaussians(gaussians, rows).gaussian);
    kept += list_rows(rows, projection.is_visible(raster), visible + kept);
  }
  return kept;
}

template <int K>
void project_rows(const GaussianArrays& gaussians, RowList visible, const RasterSettings& raster,
                  float* splats) {
  for (int64_t first = 0; first < visible.count; first += kLanes) {
    const Batch places(first, visible.count), rows = places.through(visible.rows);
    prefetch_rows(gaussians.sh, gaussians.sh_width, 3 * K, visible.rows, first + kLanes,
                  visible.count);
    const Gaussian<Floats> gaussian = load_gaussians(gaussians, rows).gaussian;
    Floats sh[3 * K];
    load_columns<3 * K>(gaussians.sh, gaussians.sh_width, rows, sh);
    Splat<Floats> splat = Projection(raster, gaussian).splat;
    Shading<K, Floats>(raster.offset_from_eye(gaussian.mean), sh).set_colour(splat);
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

}  // namespace

int64_t project(const GaussianArrays& gaussians, RowList candidates, const RasterSettings& raster,
                int degree, int64_t* visible, float* splats, int threads) {
  // Culling first spares the hidden rows' SH, and tells each chunk where its splats go.
  std::vector<int64_t> starts(divide_up(candidates.count, kChunk) + 1);
  const std::unique_ptr<int64_t[]> lists(new int64_t[candidates.count]);
  parallel_chunks(threads, candidates.count, kChunk,
                  [&](int64_t chunk, int64_t first, int64_t end) {
                    starts[chunk + 1] =
                        list_visible(gaussians, candidates.rows, first, end, raster, &lists[first]);
                  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  with_sh_count(degree, [&](auto k) {
    parallel_chunks(threads, candidates.count, kChunk, [&](int64_t chunk, int64_t first, int64_t) {
      const RowList list{&lists[first], starts[chunk + 1] - starts[chunk]};
      std::copy_n(list.rows, list.count, visible + starts[chunk]);
      project_rows<k.value>(gaussians, list, raster, splats + starts[chunk] * kSplatWidth);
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
  with_sh_count(degree, [&](auto k) {
    parallel_chunks(threads, visible.count, kChunk, [&](int64_t, int64_t first, int64_t end) {
      StagedRows<k.value> staged;
      const GaussianArrays gradients = staged.arrays();
      const float* arrays[] = {staged.means, staged.scales, staged.quats, staged.opacities,
                               staged.sh};
      for (; first < end; first += kLanes) {
        const Batch places(0, end - first), rows = places.through(visible.rows + first);
        const AdamArrays& colour = parameters.back();
        for (const float* array : {colour.values, colour.first, colour.second})
          prefetch_rows(array, colour.stride, colour.width, visible.rows, first + kLanes, end);
        backward_rows<k.value>(gaussians, visible.rows + first, 0, places.size, raster,
                               d_splats + first * kSplatGradientWidth, gradients, nullptr);
        for (int i = 0; i < 5; ++i) adam_batch(parameters[i], rows, arrays[i], places);
      }
    });
  });
}

}  // namespace impasto
