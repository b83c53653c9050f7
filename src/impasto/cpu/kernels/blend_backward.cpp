// The backward pass of blending. Each tile leaves its part of a splat's gradient in a slot of its
// own, and the slots are then added up in order, so the result repeats exactly.
#include "parallel.h"
#include "tile.h"

namespace impasto {
namespace {

constexpr int kMoments = kColumnsOf<Moments<Floats>>;

struct alignas(64) Slot {
  float moments[kMoments];
  uint64_t
      stamp;  // the call that last wrote it: hidden splats' slots are neither written nor cleared
};

// Kept between calls, since fresh pages cost more than the sums do.
struct Slots {
  std::vector<Slot> slots;
  uint64_t stamp = 0;

  void prepare(size_t count) {
    if (slots.size() < count) {
      slots = std::vector<Slot>();
      slots.resize(count + count / 4);
    }
    ++stamp;
  }
};

template <bool kDepth, bool kAbsgrad>
void backward_tile(const float* splats, const Tile& tile, int64_t plane_size, Planes image,
                   Planes d_image, Slot* slots, uint64_t stamp) {
  // `light` holds each finished plane in turn, until the walk needs it.
  TilePlane light, behind, d_colour[3], d_depth;
  behind.fill(0.f);
  for (int c = 0; c < 3; ++c) {
    tile.prefetch(image.colour + c * plane_size);
    tile.prefetch(d_image.colour + c * plane_size);
  }
  const auto add_plane = [&](const float* plane, const float* gradient, TilePlane& d, float less) {
    tile.read(plane, light);
    tile.read(gradient, d);
    for (int i = 0; i < kTileVectors; ++i) behind[i] = behind[i] + (light[i] - less) * d[i];
  };
  // Alpha is 1 less what light is left: it acts as a background of −1 behind splats of 0.
  if (d_image.alpha) add_plane(image.alpha, d_image.alpha, d_colour[0], 1.f);
  if constexpr (kDepth) add_plane(image.depth, d_image.depth, d_depth, 0.f);
  for (int c = 0; c < 3; ++c)
    add_plane(image.colour + c * plane_size, d_image.colour + c * plane_size, d_colour[c], 0.f);

  tile.walk(splats, light, [&](const Tile::Stroke& stroke) {
    Slot& slot = slots[stroke.slot];
    __builtin_prefetch(&slot, 1);
    const Floats zero = 0.f;
    Moments<Floats> sums{zero, zero, zero, zero, zero, zero, {zero, zero, zero}, zero, zero, zero};
    stroke.for_each_vector([&](int i, const Sample<Floats>& sample) {
      const Vec3<Floats> d{d_colour[0][i], d_colour[1][i], d_colour[2][i]};
      Floats shade = dot(stroke.colour, d);
      if constexpr (kDepth) shade = shade + stroke.depth * d_depth[i];
      const Floats weight =
          sums.add<kAbsgrad>(sample, stroke.brush.shear, shade, light[i], behind[i]);
      sums.d_colour = sums.d_colour + weight * d;
      if constexpr (kDepth) sums.d_depth = sums.d_depth + weight * d_depth[i];
    });
    store_quad<4>(slot.moments, lane_sums(sums.g, sums.gu, sums.gv, sums.guu));
    store_quad<4>(slot.moments + 4,
                  lane_sums(sums.guv, sums.gvv, sums.d_colour.x, sums.d_colour.y));
    store_quad<4>(slot.moments + 8,
                  lane_sums(sums.d_colour.z, sums.d_depth, sums.absolute_x, sums.absolute_y));
    slot.stamp = stamp;
  });
}

void gather_slots(const float* splats, const Batch& batch, const int32_t* first_slots,
                  const Slot* slots, uint64_t stamp, float* d_splats) {
  static constexpr Slot kNothing{};
  float totals[kLanes][kMoments];
  for (int lane = 0; lane < batch.size; ++lane) {
    Quad sum[kMoments / 4] = {};
    for (int i = first_slots[batch.row[lane]]; i < first_slots[batch.row[lane] + 1]; ++i) {
      const Slot* choices[] = {&kNothing, &slots[i]};
      const float* moments = choices[slots[i].stamp == stamp]->moments;
      for (int q = 0; q < kMoments / 4; ++q) sum[q] += load_quad<4>(moments + 4 * q);
    }
    std::memcpy(totals[lane], sum, sizeof sum);
  }
  const auto splat = load_rows<Splat<Floats>>(splats, batch);
  const auto gradient = load_rows<Moments<Floats>>(totals[0], Batch(0, batch.size)).gradient(splat);
  store_rows(d_splats, batch, only_where(is_drawable(splat, Footprint(splat)), gradient));
}

}  // namespace

void blend_backward(const float* splats, const Tiles& tiles, Planes image, Planes d_image,
                    bool absgrad, float* d_splats, int threads) {
  thread_local Slots workspace;
  workspace.prepare(tiles.first_slots.back());
  Slot* slots = workspace.slots.data();
  const uint64_t stamp = workspace.stamp;

  const auto kernel = d_image.depth
                          ? (absgrad ? backward_tile<true, true> : backward_tile<true, false>)
                          : (absgrad ? backward_tile<false, true> : backward_tile<false, false>);
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t i) {
    const Tile tile(tiles, tiles.busiest_first[i]);
    kernel(splats, tile, tiles.plane_size(), image, d_image, slots, stamp);
  });
  parallel_chunks(threads, tiles.splat_count(), 1024, [&](int64_t, int64_t first, int64_t end) {
    for (; first < end; first += kLanes)
      gather_slots(splats, Batch(first, end), tiles.first_slots.data(), slots, stamp, d_splats);
  });
}

}  // namespace impasto
