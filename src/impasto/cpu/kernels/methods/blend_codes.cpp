// Blending with sparse coefficients in place of colour. A tile meets few of the channels, and
// neither clears nor reads the others.
#include <vector>

#include "methods/kernels.h"
#include "splat/slots.h"
#include "splat/tile_image.h"

namespace impasto {
namespace {

// A plane is as long as a page, so without a gap one pixel of each would fall in one cache set.
struct SpacedPlane : TilePlane {
  char gap[3 * 64];
};

class Channels {
 public:
  explicit Channels(int count) {
    thread_local std::vector<SpacedPlane> kept;
    if (kept.size() < size_t(count)) kept.resize(count);
    planes = kept.data();
    std::fill_n(of_channel, count, nullptr);
  }

  // Calls start(plane) the first time.
  template <class Start>
  IMPASTO_INLINE Floats* plane(int channel, const Start& start) {
    if (!of_channel[channel]) {
      start(*(of_channel[channel] = &planes[used]));
      listed[used++] = channel;
    }
    return of_channel[channel]->data();
  }

  SpacedPlane *planes, *of_channel[kMostChannels];
  int listed[kMostChannels], used = 0;
};

// In place of a TileImage, when no picture is wanted.
struct TileTransmittance {
  TilePlane transmittance;

  IMPASTO_INLINE Floats add(const Tile::Intersection&, int i, const Sample<Floats>& sample) {
    const Floats weight = sample.alpha * transmittance[i];
    transmittance[i] = transmittance[i] - weight;
    return weight;
  }
};

template <int kWidth, class Surface>  // 0 for any width
void accumulate(const float* splats, const Tile& tile, const Codes codes, Channels& channels,
                Surface& surface) {
  const int width = kWidth ? kWidth : codes.width;
  tile.walk(splats, surface.transmittance, [&](const Tile::Intersection& isect) {
    const int64_t first = int64_t(isect.splat) * width;
    Floats* planes[kWidth ? kWidth : kMostChannels];
    float amounts[kWidth ? kWidth : kMostChannels];
    for (int j = 0; j < width; ++j) {
      planes[j] = channels.plane(codes.indices[first + j], [](TilePlane& p) { p.fill(0.f); });
      amounts[j] = codes.weights[first + j];
    }
    if constexpr (kWidth) {
      isect.for_each_vector([&](int i, const Sample<Floats>& sample) {
        const Floats weight = surface.add(isect, i, sample);
        IMPASTO_UNROLL
        for (int j = 0; j < kWidth; ++j) planes[j][i] = planes[j][i] + weight * amounts[j];
      });
    } else {  // a plane at a time: so many would evict each other
      TilePlane weights;
      int places[kTileVectors], count = 0;
      isect.for_each_vector([&](int i, const Sample<Floats>& sample) {
        weights[count] = surface.add(isect, i, sample);
        places[count++] = i;
      });
      for (int j = 0; j < width; ++j)
        for (int n = 0; n < count; ++n)
          planes[j][places[n]] = planes[j][places[n]] + weights[n] * amounts[j];
    }
  });
}

struct CodeSums {
  Floats of[kCodeWidth];
};

}  // namespace

void blend_codes(const float* splats, const Tiles& tiles, const Codes& codes, float* image,
                 int threads) {
  const auto kernel = codes.width == kCodeWidth ? accumulate<kCodeWidth, TileTransmittance>
                                                : accumulate<0, TileTransmittance>;
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t task) {
    const Tile tile(tiles, tiles.busiest_first[task]);
    Channels channels(codes.channels);
    TileTransmittance tile_state;
    kernel(splats, tile, codes, channels, tile_state);
    for (int n = 0; n < channels.used; ++n)
      tile.write(channels.planes[n], image + channels.listed[n] * tiles.plane_size());
  });
}

void blend_cosines(const float* splats, const Tiles& tiles, const Codes& codes, const float* gram,
                   const float* products, int count, const float* background, Layers image,
                   float* cosines, int threads) {
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t task) {
    const Tile tile(tiles, tiles.busiest_first[task]);
    Channels channels(codes.channels);
    TileImage<true> blended;
    accumulate<kCodeWidth>(splats, tile, codes, channels, blended);
    blended.finish(tile, tiles.plane_size(), background, image);
    TilePlane results[kMostCosines];
    for (int i = 0; i < kTileVectors; ++i) {
      Floats amounts[kMostChannels], dots[kMostCosines], square = 0.f;
      int present[kMostChannels], found = 0;
      for (int n = 0; n < channels.used; ++n) {
        amounts[found] = channels.planes[n][i];
        present[found] = channels.listed[n];
        found += bits_of(absolute(amounts[found]) > 0.f) != 0;
      }
      std::fill_n(dots, count, 0.f);
      for (int a = 0; a < found; ++a) {
        const float* row = gram + present[a] * codes.channels;
        Floats half = 0.5f * row[present[a]] * amounts[a];
        for (int b = 0; b < a; ++b) half = half + row[present[b]] * amounts[b];
        square = square + 2.f * half * amounts[a];
        for (int q = 0; q < count; ++q)
          dots[q] = dots[q] + products[present[a] * count + q] * amounts[a];
      }
      const Floats inverse = 1.f / square_root(maximum(square, kLeastSquare));
      for (int q = 0; q < count; ++q) results[q][i] = dots[q] * inverse;
    }
    for (int q = 0; q < count; ++q) tile.write(results[q], cosines + q * tiles.plane_size());
  });
}

void blend_codes_backward(const float* splats, const Tiles& tiles, const Codes& codes,
                          const float* d_image, float* d_weights, int threads) {
  const Slots<CodeSums> slots(tiles);
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t task) {
    const Tile tile(tiles, tiles.busiest_first[task]);
    Channels channels(codes.channels);
    TileTransmittance tile_state;
    tile.walk(splats, tile_state.transmittance, [&](const Tile::Intersection& isect) {
      const Floats* planes[kCodeWidth];
      for (int j = 0; j < kCodeWidth; ++j) {
        const int channel = codes.indices[int64_t(isect.splat) * kCodeWidth + j];
        planes[j] = channels.plane(
            channel, [&](TilePlane& p) { tile.read(d_image + channel * tiles.plane_size(), p); });
      }
      slots.fill(isect, [&](CodeSums& sums) {
        isect.for_each_vector([&](int i, const Sample<Floats>& sample) {
          const Floats weight = tile_state.add(isect, i, sample);
          IMPASTO_UNROLL
          for (int j = 0; j < kCodeWidth; ++j) sums.of[j] = sums.of[j] + weight * planes[j][i];
        });
      });
    });
  });
  slots.gather(splats, tiles.splat_count(), d_weights, threads,
               [](const CodeSums& sums, const Splat<Floats>&) { return sums; });
}

}  // namespace impasto
