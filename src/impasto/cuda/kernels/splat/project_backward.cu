// The backward pass of projection. Gradients are staged in shared memory, and from there the block
// writes them out, adds them to totals or steps Adam with them.
#include "splat/adam_step.h"
#include "splat/gaussians.h"

#include "harmonics.h"

using namespace impasto;

namespace {

// Leaves the gradients of the block's rows in `stage`, and returns this thread's of the pose.
template <int K>
IMPASTO_INLINE PoseGradient<float> stage_gradients(const GaussianArrays& gaussians,
                                                   const int64* rows, int64 count,
                                                   const RasterSettings& raster,
                                                   const float* d_splats, Stage& stage) {
  PoseGradient<float> d_pose{};
  const int64 row = listed_row(rows, count, gaussians.length);
  stage.load<K>(gaussians, row);
  if (row >= 0) {
    float* mine = stage.floats[threadIdx.x];
    const Parametrised<float> source = gaussians.at(row);
    auto d_splat = load_row<Splat<float>>(d_splats, thread_index(), kSplatGradientWidth);
    const Shading<K, float> shading(raster.offset_from_eye(source.gaussian.mean), mine);
    const Vec3<float> d_offset = shading.backward(mine, d_splat, mine);
    const Gaussian<float> d = Projection<float>(raster, source.gaussian)
                                  .backward(raster, source.gaussian, d_splat, d_offset, d_pose);
    store_row(mine + Stage::kMeans, 0, d.mean);
    mine[Stage::kOpacity] = source.opacity_gradient(d);
    if (gaussians.form == Form::kFactored) {
      store_row(mine + Stage::kShape, 0, d.factor);
    } else {
      store_row(mine + Stage::kShape, 0, source.scale_gradient(d));
      store_row(mine + Stage::kQuat, 0, source.quat_gradient(d));
    }
  }
  __syncthreads();
  return d_pose;
}

template <int kWidth>
IMPASTO_INLINE void write_columns(const Stage& stage, int first, float* gradients) {
  stage.for_each<kWidth>([](int64, int) { return 0; },
                         [&](int slot, int64, int column, int) {
                           gradients[(int64(blockIdx.x) * kRowsInBlock + slot) * kWidth + column] =
                               stage.floats[slot][first + column];
                         });
}

template <int kWidth>
IMPASTO_INLINE void step_columns(const Stage& stage, int first, const Parameter& parameter,
                                 int stride, const float* rates, Betas betas) {
  stage.for_each<kWidth>(
      [&](int64 row, int column) { return parameter.load(row * stride + column); },
      [&](int slot, int64 row, int column, Parameter::State state) {
        parameter.step(row * stride + column, state, stage.floats[slot][first + column],
                       rates[column], betas);
      });
}

template <int kWidth>
IMPASTO_INLINE void add_columns(const Stage& stage, int first, float* totals, int stride = kWidth) {
  stage.for_each<kWidth>([&](int64 row, int column) { return totals[row * stride + column]; },
                         [&](int slot, int64 row, int column, float total) {
                           totals[row * stride + column] =
                               total + stage.floats[slot][first + column];
                         });
}

// Each thread turns its row's gradient into the change of its SH, which the block then adds.
template <int kWidth>
IMPASTO_INLINE void step_pooled(Stage& stage, const Parameter& sh, int stride, const float* rates,
                                Betas betas) {
  if (const int64 row = stage.rows[threadIdx.x]; row >= 0) {
    float* mine = stage.floats[threadIdx.x];
    auto first = load_row<PooledMoments>(sh.first, row);
    auto second = load_row<PooledMoments>(sh.second, row);
    float squares = 0.f;
    for (int i = kUnpooled; i < kWidth; ++i) squares += mine[i] * mine[i];
    const float factor = pooled_factor(second.of_column[kUnpooled], squares, kWidth, betas);
    for (int i = kUnpooled; i < kWidth; ++i) mine[i] = -factor * (rates[i] * mine[i]);
    IMPASTO_UNROLL
    for (int i = 0; i < kUnpooled; ++i) {
      float change = 0.f;
      adam_update(change, first.of_column[i], second.of_column[i], mine[i], rates[i], betas);
      mine[i] = change;
    }
    store_row(sh.first, row, first);
    store_row(sh.second, row, second);
  }
  __syncthreads();
  add_columns<kWidth>(stage, 0, sh.values, stride);
}

}  // namespace

// `d_pose` is null, or 12 zeros.
IMPASTO_KERNEL(64)
project_backward(int form, const float* means, const float* shapes, const float* quats,
                 const float* opacities, const float* sh, int64 length, int sh_width, int degree,
                 const int64* rows, int64 count, RasterSettings raster, const float* d_splats,
                 float* d_means, float* d_shapes, float* d_quats, float* d_opacities, float* d_sh,
                 float* d_pose) {
  IMPASTO_SHARED(Stage, stage);
  const GaussianArrays gaussians{Form(form), means, shapes, quats, opacities, sh, length, sh_width};
  PoseGradient<float> pose;
  with_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    pose = stage_gradients<K>(gaussians, rows, count, raster, d_splats, stage);
    write_columns<3 * K>(stage, 0, d_sh);
  });
  write_columns<3>(stage, Stage::kMeans, d_means);
  write_columns<1>(stage, Stage::kOpacity, d_opacities);
  if (gaussians.form == Form::kFactored) {
    write_columns<9>(stage, Stage::kShape, d_shapes);
  } else {
    write_columns<3>(stage, Stage::kShape, d_shapes);
    write_columns<4>(stage, Stage::kQuat, d_quats);
  }
  if (!d_pose) return;
  const Mat3<float>& turn = pose.rotation;
  float values[16] = {turn.x.x, turn.x.y,     turn.x.z, pose.shift.x, turn.y.x, turn.y.y,
                      turn.y.z, pose.shift.y, turn.z.x, turn.z.y,     turn.z.z, pose.shift.z};
  const float sum = warp_sums(values);
  if (lane() % 2 == 0 && lane() / 2 < 12) atomicAdd(d_pose + lane() / 2, sum);
}

IMPASTO_KERNEL(64)
project_backward_add(const float* means, const float* scales, const float* quats,
                     const float* opacities, const float* sh, int64 length, int sh_width,
                     int degree, const int64* rows, int64 count, RasterSettings raster,
                     const float* d_splats, float* d_means, float* d_scales, float* d_quats,
                     float* d_opacities, float* d_sh) {
  IMPASTO_SHARED(Stage, stage);
  const GaussianArrays gaussians{Form::kStored, means, scales, quats,
                                 opacities,     sh,    length, sh_width};
  with_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    stage_gradients<K>(gaussians, rows, count, raster, d_splats, stage);
    add_columns<3 * K>(stage, 0, d_sh, sh_width);
  });
  add_columns<3>(stage, Stage::kMeans, d_means);
  add_columns<3>(stage, Stage::kShape, d_scales);
  add_columns<4>(stage, Stage::kQuat, d_quats);
  add_columns<1>(stage, Stage::kOpacity, d_opacities);
}

// `rates` has the columns of the five parameters, one after another.
IMPASTO_KERNEL(64, 8)
project_backward_adam(float* means, float* means_1, float* means_2, float* scales, float* scales_1,
                      float* scales_2, float* quats, float* quats_1, float* quats_2,
                      float* opacities, float* opacities_1, float* opacities_2, float* sh,
                      float* sh_1, float* sh_2, int64 length, int sh_width, int degree,
                      const int64* rows, int64 count, RasterSettings raster, const float* d_splats,
                      Rates rates, Betas betas, int pooled) {
  IMPASTO_SHARED(Stage, stage);
  const GaussianArrays gaussians{Form::kStored, means, scales, quats,
                                 opacities,     sh,    length, sh_width};
  IMPASTO_SHARED(Rates, shared);
  rates.share(shared);
  const float* rate = shared.of_column;
  with_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    stage_gradients<K>(gaussians, rows, count, raster, d_splats, stage);
    if (pooled) return step_pooled<3 * K>(stage, {sh, sh_1, sh_2}, sh_width, rate + 11, betas);
    step_columns<3 * K>(stage, 0, {sh, sh_1, sh_2}, sh_width, rate + 11, betas);
  });
  step_columns<3>(stage, Stage::kMeans, {means, means_1, means_2}, 3, rate, betas);
  step_columns<3>(stage, Stage::kShape, {scales, scales_1, scales_2}, 3, rate + 3, betas);
  step_columns<4>(stage, Stage::kQuat, {quats, quats_1, quats_2}, 4, rate + 6, betas);
  step_columns<1>(stage, Stage::kOpacity, {opacities, opacities_1, opacities_2}, 1, rate + 10,
                  betas);
}
