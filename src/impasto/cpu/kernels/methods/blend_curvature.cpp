// Gauss-Newton's products with the Jacobian of blending, a tile to a task.
#include "methods/kernels.h"
#include "splat/backward_walk.h"

#include "math/blending_curvature.h"

namespace impasto {
namespace {

using ChangingTile = std::array<ChangingPixel<Floats>, kTileVectors>;
using Tangents = std::unique_ptr<float[]>;
constexpr int kTangentWidth = kColumnsOf<SplatTangent<Floats>>;

Tangents tangents_of(const float* splats, const float* changes, int64_t count, int threads) {
  Tangents tangents(new float[count * kTangentWidth]);
  parallel_batches(threads, count, [&](const Batch& batch) {
    const auto splat = load_rows<Splat<Floats>>(splats, batch);
    store_rows(tangents.get(), batch, tangent_of(splat, load_rows<Splat<Floats>>(changes, batch)));
  });
  return tangents;
}

void walk_forward(const float* splats, const Tile& tile, const float* tangents,
                  const float* background, TilePlane& transmittance, ChangingTile& pixels) {
  pixels.fill({});
  tile.walk(splats, transmittance, [&](const Tile::Intersection& isect) {
    const float* n = tangents + int64_t(isect.splat) * kTangentWidth;
    const SplatTangent<Floats> tangent{n[0], n[1], n[2], n[3], n[4], n[5], {n[6], n[7], n[8]}};
    isect.for_each_vector([&](int i, const Sample<Floats>& sample) {
      pixels[i].add(sample, isect.colour, tangent, transmittance[i]);
    });
  });
  for (int i = 0; i < kTileVectors; ++i)
    pixels[i].finish({background[0], background[1], background[2]}, transmittance[i]);
}

constexpr Floats Vec3<Floats>::* kChannels[] = {&Vec3<Floats>::x, &Vec3<Floats>::y,
                                                &Vec3<Floats>::z};

}  // namespace

void blend_tangent(const float* splats, const Tiles& tiles, const float* background,
                   const float* changes, float* change, int threads) {
  const Tangents tangents = tangents_of(splats, changes, tiles.splat_count(), threads);
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t task) {
    const Tile tile(tiles, tiles.busiest_first[task]);
    TilePlane plane;
    ChangingTile pixels;
    walk_forward(splats, tile, tangents.get(), background, plane, pixels);
    for (int c = 0; c < 3; ++c) {
      for (int i = 0; i < kTileVectors; ++i) plane[i] = pixels[i].change.*kChannels[c];
      tile.write(plane, change + c * tiles.plane_size());
    }
  });
}

void blend_normal(const float* splats, const Tiles& tiles, const float* background,
                  const float* changes, const float* weights, float* d_splats, int threads) {
  const Tangents tangents = tangents_of(splats, changes, tiles.splat_count(), threads);
  const GradientSlots slots(tiles);
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t task) {
    const Tile tile(tiles, tiles.busiest_first[task]);
    TilePlane transmittance;
    ChangingTile pixels;
    TileGradient d;
    walk_forward(splats, tile, tangents.get(), background, transmittance, pixels);
    d.behind.fill(0.f);
    for (int c = 0; c < 3; ++c) {
      tile.read(weights + c * tiles.plane_size(), d.colour[c]);
      for (int i = 0; i < kTileVectors; ++i) {
        d.colour[c][i] = d.colour[c][i] * pixels[i].change.*kChannels[c];
        d.behind[i] = d.behind[i] + d.colour[c][i] * pixels[i].colour.*kChannels[c];
      }
    }
    walk_backward<false, false>(splats, tile, d, transmittance, slots);
  });
  gather_gradients(slots, splats, tiles, d_splats, threads);
}

void blend_curvature(const float* splats, const Tiles& tiles, const float* image,
                     const float* weights, float* curvatures, int threads) {
  using Sums = CurvatureMoments<Floats>;
  const Slots<Sums> slots(tiles);
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t task) {
    const Tile tile(tiles, tiles.busiest_first[task]);
    TilePlane transmittance, importance[3];
    std::array<Vec3<Floats>, kTileVectors> behind;
    for (int c = 0; c < 3; ++c) {
      tile.read(weights + c * tiles.plane_size(), importance[c]);
      tile.read(image + c * tiles.plane_size(), transmittance);
      for (int i = 0; i < kTileVectors; ++i) behind[i].*kChannels[c] = transmittance[i];
    }
    tile.walk(splats, transmittance, [&](const Tile::Intersection& isect) {
      slots.fill(isect, [&](Sums& sums) {
        isect.for_each_vector([&](int i, const Sample<Floats>& sample) {
          sums.add(sample, isect.colour, {importance[0][i], importance[1][i], importance[2][i]},
                   transmittance[i], behind[i]);
        });
      });
    });
  });
  slots.gather(splats, tiles.splat_count(), curvatures, threads,
               [](const Sums& sums, const Splat<Floats>& splat) { return sums.curvature(splat); });
}

}  // namespace impasto
