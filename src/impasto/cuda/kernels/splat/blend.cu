// Compositing, a tile to a block, and its backward pass, a segment of a tile's list to a block.
//
// The forward pass saves every pixel's state between segments, as Taming 3DGS does between its
// buckets. The backward pass can then start anywhere, so the longest list does not set its time.
#include "splat/walk.h"

using namespace impasto;

namespace {

struct ForwardBatch {
  Intersection isects[kThreads];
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

  IMPASTO_INLINE int slots_before(int64 entry) const {
    return length ? int((entry + length - 1) / length) : 0;
  }

  IMPASTO_INLINE Segment segment(Segment whole, int number) const {
    const int rest = whole.count - number * length;
    return {whole.listed + number * length, length && length < rest ? length : rest};
  }

  static IMPASTO_INLINE int64 place(int64 slot, int plane, int k) {
    return ((slot * kPlanes + plane) * kPixels + k) * kThreads + threadIdx.x;
  }

  static IMPASTO_INLINE void save(float* states, int64 slot, int k, float transmittance,
                                  const Pixel& p) {
    const float values[kPlanes] = {transmittance, p.colour.x, p.colour.y, p.colour.z, p.depth};
    IMPASTO_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) states[place(slot, plane, k)] = values[plane];
  }

  static IMPASTO_INLINE Pixel load(const float* states, int64 slot, int k, float& transmittance) {
    const auto value = [&](int plane) { return states[place(slot, plane, k)]; };
    transmittance = value(0);
    return {{value(1), value(2), value(3)}, value(4)};
  }
};

template <class Float>
struct Layers {
  Float *colour, *alpha, *depth;
};

template <bool kCulling>
IMPASTO_INLINE void forward(const float* splats, const TileLists& lists, Checkpoints checkpoints,
                            float* states, int* owners, Vec3<float> background,
                            Layers<float> image) {
  IMPASTO_SHARED(ForwardBatch, batch);
  const Pixels pixels(lists);
  float transmittance[kPixels];
  Pixel blended[kPixels] = {};
  pixels.reset_transmittance(lists, transmittance);
  const auto visit = [&](int i, unsigned patches) {
    const Intersection isect = batch.isects[i];
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      if (!(patches >> k & 1)) continue;
      const float weight =
          isect.falloff.sample(Pixels::x(k), Pixels::y(k)).alpha * transmittance[k];
      transmittance[k] -= weight;
      blended[k].colour = blended[k].colour + weight * isect.colour;
      blended[k].depth += weight * isect.depth;
    }
  };
  const auto nothing = [](int) {};
  const Segment whole = lists.whole(pixels.tile);
  const int first_slot = checkpoints.slots_before(lists.starts[pixels.tile]);
  int saved = 0;
  while (walk_segment<kCulling>(splats, pixels, checkpoints.segment(whole, saved), transmittance,
                                batch.isects, nothing, visit, nothing, nothing) &&
         checkpoints.length && (saved + 1) * checkpoints.length < whole.count) {
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k)
      Checkpoints::save(states, first_slot + saved, k, transmittance[k], blended[k]);
    ++saved;
  }
  const int end_slot = checkpoints.slots_before(lists.starts[pixels.tile + 1]);
  for (int slot = first_slot + threadIdx.x; slot < end_slot; slot += kThreads)
    owners[slot] = slot < first_slot + saved ? pixels.tile : -1;

  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    lists.write(image.colour, at, blended[k].colour + transmittance[k] * background);
    image.alpha[at] = 1.f - transmittance[k];
    if (image.depth) image.depth[at] = blended[k].depth;
  }
}

// The first blocks take each tile's first segment, and the rest a slot each.
template <bool kCulling>
IMPASTO_INLINE void backward(const float* splats, const TileLists& lists, Checkpoints checkpoints,
                             const float* states, const int* owners, int tiles,
                             Layers<const float> image, Layers<const float> d_image, bool absgrad,
                             float* d_splats) {
  IMPASTO_SHARED(BackwardBatch, batch);
  const int slot = int(blockIdx.x) - tiles;
  if (slot >= 0 && (slot >= checkpoints.slots_before(lists.starts[tiles]) || owners[slot] < 0))
    return;
  const Pixels pixels(lists, slot < 0 ? int(blockIdx.x) : owners[slot]);
  const int number = slot < 0 ? 0 : slot - checkpoints.slots_before(lists.starts[pixels.tile]) + 1;

  float transmittance[kPixels];
  pixels.reset_transmittance(lists, transmittance);
  PixelGradients d{};
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    const Pixel before = slot < 0 ? Pixel{} : Checkpoints::load(states, slot, k, transmittance[k]);
    d.colour[k] = lists.read(d_image.colour, at);
    d.behind[k] = dot(d.colour[k], lists.read(image.colour, at) - before.colour);
    // Alpha is 1 less what light is left: it acts as a background of −1 behind splats of 0.
    if (d_image.alpha) d.behind[k] += (image.alpha[at] - 1.f) * d_image.alpha[at];
    if (d_image.depth) d.depth[k] = d_image.depth[at];
    if (d_image.depth) d.behind[k] += (image.depth[at] - before.depth) * d.depth[k];
  }
  const Segment segment = checkpoints.segment(lists.whole(pixels.tile), number);
  walk_backward<kCulling>(splats, pixels, segment, transmittance, d, absgrad, batch, d_splats);
}

}  // namespace

// With culling and without are kernels of their own, so that neither pays for the other's
// registers. `depth` may be null. `owners` gets the tile whose state each slot holds, or −1.
IMPASTO_KERNEL(64)
blend(const float* splats, const int64* starts, const int* listed, int width, int top, int bottom,
      int segment, float* states, int* owners, float red, float green, float blue, float* colour,
      float* alpha, float* depth) {
  forward<false>(splats, {starts, listed, width, top, bottom}, {segment}, states, owners,
                 {red, green, blue}, {colour, alpha, depth});
}

// Left to itself on sm_120, the compiler spills to keep this one within 64 registers.
IMPASTO_KERNEL(64, 12)
blend_culled(const float* splats, const int64* starts, const int* listed, int width, int top,
             int bottom, int segment, float* states, int* owners, float red, float green,
             float blue, float* colour, float* alpha, float* depth) {
  forward<true>(splats, {starts, listed, width, top, bottom}, {segment}, states, owners,
                {red, green, blue}, {colour, alpha, depth});
}

// `d_alpha` and `d_depth` may be null. `d_splats` starts as zeros.
IMPASTO_KERNEL(64)
blend_backward(const float* splats, const int64* starts, const int* listed, int width, int top,
               int bottom, int segment, const float* states, const int* owners, int tiles,
               const float* colour, const float* alpha, const float* depth, const float* d_colour,
               const float* d_alpha, const float* d_depth, int absgrad, float* d_splats) {
  backward<false>(splats, {starts, listed, width, top, bottom}, {segment}, states, owners, tiles,
                  {colour, alpha, depth}, {d_colour, d_alpha, d_depth}, absgrad, d_splats);
}

IMPASTO_KERNEL(64)
blend_backward_culled(const float* splats, const int64* starts, const int* listed, int width,
                      int top, int bottom, int segment, const float* states, const int* owners,
                      int tiles, const float* colour, const float* alpha, const float* depth,
                      const float* d_colour, const float* d_alpha, const float* d_depth,
                      int absgrad, float* d_splats) {
  backward<true>(splats, {starts, listed, width, top, bottom}, {segment}, states, owners, tiles,
                 {colour, alpha, depth}, {d_colour, d_alpha, d_depth}, absgrad, d_splats);
}
