// A photo as the loss takes it, with one pixel in each lane.
#include <bit>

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

}  // namespace

void photo_target(const float* image, const uint8_t* pixels, const uint8_t* alpha,
                  const uint8_t* mask, int64_t count, const std::array<float, 7>& values,
                  float* target, int threads) {
  const auto settings = std::bit_cast<TargetSettings>(values);
  parallel_chunks(threads, count, kChunk, [&](int64_t, int64_t first, int64_t end) {
    const int size = int(end - first);
    float levels[kChunk], alphas[kChunk], kept[kChunk], line[kChunk] = {};
    widen(alpha, first, size, alphas);
    widen(mask, first, size, kept);
    for (int c = 0; c < 3; ++c) {
      widen(pixels + c * count, first, size, levels);
      std::copy_n(image + c * count + first, size, line);
      for (int x = 0; x < size; x += kLanes)
        store(line + x,
              target_value(load(line + x), load(levels + x), load(alphas + x), load(kept + x) > 0.f,
                           settings.gains[c], settings.background[c], settings.clipped));
      std::copy_n(line, size, target + c * count + first);
    }
  });
}

}  // namespace impasto
