// Compositing, a tile to a block, and its backward pass, a segment of a tile's list to a block.
//
// The forward pass saves every pixel's state between segments, as Taming 3DGS does between its
// buckets. The backward pass can then start anywhere, so the longest list does not set its time.
#include "splat/walk_backward.h"

using namespace impasto;

namespace {

struct Blended {
  float transmittance;
  Vec3<float> colour;
  float depth;
};

// Each multiple of `length` among all the entries gives its tile a slot. That is at least one for
// each segment after the tile's first, and needs no scan.
struct Checkpoints {
  static constexpr int kPlanes = sizeof(Blended) / sizeof(float);
  int length;  // of a segment; with 0, a list is one segment and nothing is saved

  IMPASTO_INLINE int slots_before(int64 entry) const {
    return length ? int((entry + length - 1) / length) : 0;
  }

  IMPASTO_INLINE Segment segment(Segment whole, int number) const {
    const int rest = whole.count - number * length;
    return {whole.listed + number * length, length && length < rest ? length : rest};
  }

  static IMPASTO_INLINE int64 place(int64 slot, int plane) {
    return (slot * kPlanes + plane) * kThreads + threadIdx.x;
  }

  static IMPASTO_INLINE void save(float* states, int64 slot, const Blended& blended) {
    float values[kPlanes];
    store_row(values, 0, blended);
    IMPASTO_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) states[place(slot, plane)] = values[plane];
  }

  static IMPASTO_INLINE Blended load(const float* states, int64 slot) {
    const auto value = [&](int plane) { return states[place(slot, plane)]; };
    return {value(0), {value(1), value(2), value(3)}, value(4)};
  }
};

}  // namespace

// `depth` may be null. `owners` gets the tile whose state each slot holds, or −1.
IMPASTO_KERNEL(256)
blend(const float* splats, const int64* starts, const int* listed, int width, int top, int bottom,
      int segment, float* states, int* owners, float red, float green, float blue, float* colour,
      float* alpha, float* depth) {
  IMPASTO_SHARED(Batch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Checkpoints checkpoints{segment};
  const Pixel pixel(lists);
  Blended blended{pixel.first_transmittance(lists), {}, 0.f};
  const auto visit = [&](int slot) {
    const Intersection isect = batch.isects[slot];
    const float weight = Pixel::sample(isect).alpha * blended.transmittance;
    blended.transmittance -= weight;
    blended.colour = blended.colour + weight * isect.colour;
    blended.depth += weight * isect.depth;
  };
  const auto nothing = [](int) {};
  const Segment whole = lists.whole(pixel.tile);
  const int first_slot = checkpoints.slots_before(starts[pixel.tile]);
  int saved = 0;
  while (walk(splats, pixel, checkpoints.segment(whole, saved), blended.transmittance, batch,
              nothing, visit) &&
         segment && (saved + 1) * segment < whole.count)
    Checkpoints::save(states, first_slot + saved++, blended);
  const int end_slot = checkpoints.slots_before(starts[pixel.tile + 1]);
  for (int slot = first_slot + threadIdx.x; slot < end_slot; slot += kThreads)
    owners[slot] = slot < first_slot + saved ? pixel.tile : -1;

  const int64 at = pixel.place(lists);
  if (at < 0) return;
  lists.write(colour, at, blended.colour + blended.transmittance * Vec3<float>{red, green, blue});
  alpha[at] = 1.f - blended.transmittance;
  if (depth) depth[at] = blended.depth;
}

// The first blocks take each tile's first segment, and the rest a slot each. `d_alpha` and
// `d_depth` may be null. `d_splats` starts as zeros.
IMPASTO_KERNEL(256)
blend_backward(const float* splats, const int64* starts, const int* listed, int width, int top,
               int bottom, int segment, const float* states, const int* owners, int tiles,
               const float* colour, const float* alpha, const float* depth, const float* d_colour,
               const float* d_alpha, const float* d_depth, int absgrad, float* d_splats) {
  IMPASTO_SHARED(BackwardBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Checkpoints checkpoints{segment};
  const int slot = int(blockIdx.x) - tiles;
  if (slot >= 0 && (int64(slot) * segment >= starts[tiles] || owners[slot] < 0)) return;
  const Pixel pixel(lists, slot < 0 ? int(blockIdx.x) : owners[slot]);
  const int number = slot < 0 ? 0 : slot - checkpoints.slots_before(starts[pixel.tile]) + 1;

  Blended before{};
  PixelGradient d{};
  float behind = 0.f;
  if (const int64 at = pixel.place(lists); at >= 0) {
    before = slot < 0 ? Blended{1.f, {}, 0.f} : Checkpoints::load(states, slot);
    d.colour = lists.read(d_colour, at);
    behind = dot(d.colour, lists.read(colour, at) - before.colour);
    // Alpha is 1 less what light is left: it acts as a background of −1 behind splats of 0.
    if (d_alpha) behind += (alpha[at] - 1.f) * d_alpha[at];
    if (d_depth) d.depth = d_depth[at];
    if (d_depth) behind += (depth[at] - before.depth) * d.depth;
  }
  walk_backward(splats, pixel, checkpoints.segment(lists.whole(pixel.tile), number),
                before.transmittance, behind, d, absgrad, batch, d_splats);
}
