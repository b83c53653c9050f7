// Compositing and joining, with a ray in each lane.
#include "field/kernels.h"
#include "parallel.h"

#include "math/segments.h"

namespace impasto {
namespace {

constexpr int kRaysAChunk = 128;

// Calls task(batch) for batches of the rays that have samples, those with the most first, so that a
// batch's lanes run out together.
template <class Task>
IMPASTO_INLINE void over_rays(const int64_t* starts, int64_t first, int64_t end, const Task& task) {
  constexpr int kLengths = 33;
  const auto place = [&](int64_t ray) {
    return kLengths - 1 - int(std::min<int64_t>(starts[ray + 1] - starts[ray], kLengths - 1));
  };
  int before[kLengths + 1] = {};
  int64_t order[kRaysAChunk];
  for (int64_t ray = first; ray < end; ++ray) ++before[place(ray) + 1];
  for (int i = 0; i < kLengths; ++i) before[i + 1] += before[i];
  const int sampled = before[kLengths - 1];
  for (int64_t ray = first; ray < end; ++ray) order[before[place(ray)]++] = ray;
  for (int i = 0; i < sampled; i += kLanes) task(Batch(i, sampled).through(order));
}

// Calls body(sample, rows, real) for the rays' first samples, then their second, and so on. A ray
// that has run out repeats its last with no length, which adds nothing.
template <int K, class Body>
IMPASTO_INLINE void over_samples(const Shaded& shaded, const Batch& rays,
                                 const Basis<K, Floats>& basis, const Body& body) {
  const int64_t* starts = shaded.samples.starts;
  Floats counts;
  int64_t longest = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int64_t count = starts[rays.row[lane] + 1] - starts[rays.row[lane]];
    counts.raw[lane] = float(count);
    longest = std::max(longest, count);
  }
  Batch rows = rays;
  for (int64_t i = 0; i < longest; ++i) {
    for (int lane = 0; lane < kLanes; ++lane)
      rows.row[lane] = std::min(starts[rays.row[lane]] + i, starts[rays.row[lane] + 1] - 1);
    const Mask real = float(i) < counts;
    auto span = load_rows<Span<Floats>>(shaded.samples.spans, rows);
    span.length = select(real, span.length, 0.f);
    const auto outputs = load_rows<Outputs<K, Floats>>(shaded.outputs, rows, shaded.width);
    body(FieldSample<K, Floats>(outputs, basis, span), rows, bits_of(real));
  }
}

template <int K>
IMPASTO_INLINE Basis<K, Floats> basis_of(const Shaded& shaded, const Batch& rays) {
  return Basis<K, Floats>(load_rows<Vec3<Floats>>(shaded.rays + 3, rays, kRayWidth));
}

template <int K>
void composite_chunk(const Shaded& shaded, int64_t first, int64_t end, float* segments) {
  const auto clear = Segment<float>::clear();
  for (int64_t ray = first; ray < end; ++ray)
    std::memcpy(segments + ray * kSegmentWidth, &clear, sizeof clear);
  over_rays(shaded.samples.starts, first, end, [&](const Batch& rays) {
    auto whole = Segment<Floats>::clear();
    over_samples(
        shaded, rays, basis_of<K>(shaded, rays),
        [&](const auto& sample, const Batch&, unsigned) { whole = join(whole, sample.segment()); });
    store_rows(segments, rays, whole);
  });
}

template <int K>
void backward_chunk(const Shaded& shaded, int64_t first, int64_t end, const float* segments,
                    const float* d_segments, float* d_outputs) {
  const int64_t *starts = shaded.samples.starts, width = shaded.width;
  std::fill(d_outputs + starts[first] * width, d_outputs + starts[end] * width, 0.f);
  over_rays(starts, first, end, [&](const Batch& rays) {
    const auto basis = basis_of<K>(shaded, rays);
    CompositeBackward<K, Floats> backward(load_rows<Segment<Floats>>(segments, rays),
                                          load_rows<Segment<Floats>>(d_segments, rays));
    over_samples(shaded, rays, basis, [&](const auto& sample, const Batch& rows, unsigned real) {
      float gradients[kLanes][1 + 3 * K];
      store_rows(&gradients[0][0], Batch(0, kLanes), backward.next(sample, basis));
      for (; real; real &= real - 1) {
        const int lane = __builtin_ctz(real);
        std::memcpy(d_outputs + rows.row[lane] * width, gradients[lane], sizeof gradients[lane]);
      }
    });
  });
}

}  // namespace

void composite(const Shaded& shaded, float* segments, int threads) {
  parallel_chunks(threads, shaded.samples.rays, kRaysAChunk, [&](int64_t, int64_t at, int64_t end) {
    with_field_sh_count(shaded.degree,
                        [&](auto k) { composite_chunk<k.value>(shaded, at, end, segments); });
  });
}

void composite_backward(const Shaded& shaded, const float* segments, const float* d_segments,
                        float* d_outputs, int threads) {
  parallel_chunks(threads, shaded.samples.rays, kRaysAChunk, [&](int64_t, int64_t at, int64_t end) {
    with_field_sh_count(shaded.degree, [&](auto k) {
      backward_chunk<k.value>(shaded, at, end, segments, d_segments, d_outputs);
    });
  });
}

void join_segments(const float* front, const float* back, int64_t count, float* joined,
                   int threads) {
  parallel_batches(threads, count, [&](const Batch& rays) {
    store_rows(
        joined, rays,
        join(load_rows<Segment<Floats>>(front, rays), load_rows<Segment<Floats>>(back, rays)));
  });
}

void join_segments_backward(const float* front, const float* back, const float* d_joined,
                            int64_t count, float* d_front, float* d_back, int threads) {
  parallel_batches(threads, count, [&](const Batch& rays) {
    const auto of = [&](const float* array) { return load_rows<Segment<Floats>>(array, rays); };
    Segment<Floats> ahead, behind;
    join_backward(of(front), of(back), of(d_joined), ahead, behind);
    store_rows(d_front, rays, ahead);
    store_rows(d_back, rays, behind);
  });
}

}  // namespace impasto
