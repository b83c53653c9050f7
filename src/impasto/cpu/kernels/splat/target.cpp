// A photo as the loss takes it, with one pixel in each lane.
#include <bit>
#include <vector>

#include "parallel.h"
#include "splat/kernels.h"

#include "math/target.h"

namespace impasto {
namespace {

constexpr int kChunk = 1024;  // pixels

// A missing plane is all 255, and so is whatever lies past the image's end.
void widen(const uint8_t* plane, int64_t first, int count, float* levels) {
  if (plane) std::copy_n(plane + first, count, levels);
  std::fill(levels + (plane ? count : 0), levels + kChunk, 255.f);
}

void brighten(const TargetSettings& settings, int64_t first, int count, float* factors) {
  std::fill_n(factors, kChunk, 1.f);
  if (settings.vignetting == 0.f) return;
  const int64_t width = int64_t(settings.intrinsics.width);
  for (int done = 0; done < count;) {
    const int64_t row = (first + done) / width, column = (first + done) % width;
    const int run = int(std::min<int64_t>({kLanes, count - done, width - column}));
    float lanes[kLanes];
    store(lanes, settings.brightening(lane_numbers() + float(column), Floats(float(row))));
    std::copy_n(lanes, run, factors + done);
    done += run;
  }
}

}  // namespace

void photo_target(const float* image, const uint8_t* pixels, const uint8_t* alpha,
                  const uint8_t* mask, int64_t count, const std::array<float, 14>& values,
                  float* target, int threads) {
  const auto settings = std::bit_cast<TargetSettings>(values);
  parallel_chunks(threads, count, kChunk, [&](int64_t, int64_t first, int64_t end) {
    const int size = int(end - first);
    float levels[kChunk], alphas[kChunk], kept[kChunk], line[kChunk] = {};
    float factors[kChunk];
    brighten(settings, first, size, factors);
    widen(alpha, first, size, alphas);
    widen(mask, first, size, kept);
    for (int c = 0; c < 3; ++c) {
      widen(pixels + c * count, first, size, levels);
      std::copy_n(image + c * count + first, size, line);
      for (int x = 0; x < size; x += kLanes)
        store(line + x, target_value(load(line + x), load(levels + x), load(alphas + x),
                                     load(kept + x) > 0.f, load(factors + x) * settings.gains[c],
                                     settings.background[c], settings.clipped));
      std::copy_n(line, size, target + c * count + first);
    }
  });
}

// The chunks are added up in order, so that the sum repeats exactly.
std::array<float, 4> gain_gradient(const float* splats, const float* d_splats, int64_t count,
                                   const std::array<float, 6>& values, int threads) {
  constexpr int kRows = 4096;
  const auto intrinsics = std::bit_cast<Intrinsics>(values);
  std::vector<Quad> parts(divide_up(count, kRows));
  parallel_chunks(threads, count, kRows, [&](int64_t chunk, int64_t first, int64_t end) {
    GainGradient<Floats> sums{};
    for (; first < end; first += kLanes) {
      const Batch rows(first, end);
      const auto d = load_rows<Splat<Floats>>(d_splats, rows, kSplatGradientWidth);
      sums.add(load_rows<Splat<Floats>>(splats, rows), zero_unless(rows.real_lanes(), d.colour),
               intrinsics);
    }
    parts[chunk] = lane_sums(sums.colour.x, sums.colour.y, sums.colour.z, sums.radial);
  });
  Quad total{};
  for (const Quad part : parts) total += part;
  return std::bit_cast<std::array<float, 4>>(total);
}

}  // namespace impasto
