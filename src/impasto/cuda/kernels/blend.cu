// Compositing, a tile to a block, and its backward pass, a segment of a tile's list to a block.
//
// The forward pass saves every pixel's state between segments, as Taming 3DGS does between its
// buckets. The backward pass can then start anywhere, so the longest list does not set its time.
#include "walk.h"

using namespace impasto;

namespace {

struct ForwardBatch {
  Stroke strokes[kThreads];
};

struct Pixel {
  Vec3<float> colour;
  float depth;
};

// Each multiple of `length` among all the entries gives its tile a slot. That is at least one for
// each segment after the tile's first, and needs no scan.
struct Checkpoints {
  static constexpr int kPlanes = 5;
  int length;  // of a segment; with 0, a list is one segment and nothing is saved

  IMPASTO_INLINE int64 slots_before(int64 entry) const { return (entry + length - 1) / length; }

  IMPASTO_INLINE Segment segment(Segment whole, int64 number) const {
    const int64 first = whole.first + number * length;
    return {first, length && first + length < whole.end ? first + length : whole.end};
  }

  static IMPASTO_INLINE int64 place(int64 slot, int plane, int k) {
    return ((slot * kPlanes + plane) * kPixels + k) * kThreads + threadIdx.x;
  }

  static IMPASTO_INLINE void save(float* states, int64 slot, int k, float light, const Pixel& p) {
    const float values[kPlanes] = {light, p.colour.x, p.colour.y, p.colour.z, p.depth};
    IMPASTO_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) states[place(slot, plane, k)] = values[plane];
  }

  static IMPASTO_INLINE Pixel load(const float* states, int64 slot, int k, float& light) {
    const auto value = [&](int plane) { return states[place(slot, plane, k)]; };
    light = value(0);
    return {{value(1), value(2), value(3)}, value(4)};
  }
};

template <bool kCulling>
IMPASTO_INLINE void walk_forward(const float* splats, const TileLists& lists, const Pixels& pixels,
                                 Checkpoints checkpoints, float* states, int* owners,
                                 ForwardBatch& batch, float (&light)[kPixels],
                                 Pixel (&painted)[kPixels]) {
  const auto paint = [&](int i, unsigned patches) {
    const Stroke stroke = batch.strokes[i];
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      if (!(patches >> k & 1)) continue;
      const float weight = stroke.brush.sample(Pixels::x(k), Pixels::y(k)).alpha * light[k];
      light[k] -= weight;
      painted[k].colour = painted[k].colour + weight * stroke.colour;
      painted[k].depth += weight * stroke.depth;
    }
  };
  const auto nothing = [](int) {};
  const Segment whole = lists.whole(pixels.tile);
  const int64 first_slot = checkpoints.length ? checkpoints.slots_before(whole.first) : 0;
  int saved = 0;
  for (;; ++saved) {
    const Segment segment = checkpoints.segment(whole, saved);
    const bool lit = walk_segment<kCulling>(splats, lists, pixels, segment, light, batch.strokes,
                                            nothing, paint, nothing, nothing);
    if (!lit || segment.end == whole.end) break;
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k)
      Checkpoints::save(states, first_slot + saved, k, light[k], painted[k]);
  }
  const int64 end_slot = checkpoints.length ? checkpoints.slots_before(whole.end) : 0;
  for (int64 slot = first_slot + threadIdx.x; slot < end_slot; slot += kThreads)
    owners[slot] = slot < first_slot + saved ? pixels.tile : -1;
}

}  // namespace

// `depth` may be null. `owners` gets the tile whose state each slot holds, or −1.
IMPASTO_KERNEL(64)
blend(const float* splats, const int64* starts, const int* listed, int width, int top, int bottom,
      int culling, int segment_length, float* states, int* owners, float red, float green,
      float blue, float* colour, float* alpha, float* depth) {
  IMPASTO_SHARED(ForwardBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  const Checkpoints checkpoints{segment_length};
  float light[kPixels];
  Pixel painted[kPixels] = {};
  pixels.light_up(lists, light);
  if (culling) {
    walk_forward<true>(splats, lists, pixels, checkpoints, states, owners, batch, light, painted);
  } else {
    walk_forward<false>(splats, lists, pixels, checkpoints, states, owners, batch, light, painted);
  }

  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    lists.write(colour, at, painted[k].colour + light[k] * Vec3<float>{red, green, blue});
    alpha[at] = 1.f - light[k];
    if (depth) depth[at] = painted[k].depth;
  }
}

// The first blocks take each tile's first segment, and the rest a slot each. `d_alpha` and
// `d_depth` may be null. `d_splats` starts as zeros.
IMPASTO_KERNEL(64)
blend_backward(const float* splats, const int64* starts, const int* listed, int width, int top,
               int bottom, int culling, int segment_length, const float* states, const int* owners,
               int tiles, const float* colour, const float* alpha, const float* depth,
               const float* d_colour, const float* d_alpha, const float* d_depth, int absgrad,
               float* d_splats) {
  IMPASTO_SHARED(BackwardBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Checkpoints checkpoints{segment_length};
  const int64 slot = int64(blockIdx.x) - tiles;
  if (slot >= 0 && (slot >= checkpoints.slots_before(starts[tiles]) || owners[slot] < 0)) return;
  const Pixels pixels(lists, slot < 0 ? int(blockIdx.x) : owners[slot]);
  const Segment whole = lists.whole(pixels.tile);
  const Segment segment =
      checkpoints.segment(whole, slot < 0 ? 0 : slot - checkpoints.slots_before(whole.first) + 1);

  float light[kPixels];
  pixels.light_up(lists, light);
  PixelGradients d{};
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    const Pixel before = slot < 0 ? Pixel{} : Checkpoints::load(states, slot, k, light[k]);
    d.colour[k] = lists.read(d_colour, at);
    d.behind[k] = dot(d.colour[k], lists.read(colour, at) - before.colour);
    // Alpha is 1 less what light is left: it acts as a background of −1 behind splats of 0.
    if (d_alpha) d.behind[k] += (alpha[at] - 1.f) * d_alpha[at];
    if (d_depth) d.behind[k] += (depth[at] - before.depth) * (d.depth[k] = d_depth[at]);
  }
  if (culling) {
    walk_backward<true>(splats, lists, pixels, segment, light, d, absgrad, batch, d_splats);
  } else {
    walk_backward<false>(splats, lists, pixels, segment, light, d, absgrad, batch, d_splats);
  }
}
