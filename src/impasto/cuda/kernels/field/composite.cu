// Compositing and joining, a ray to a thread.
#include "device.h"

#include "segments.h"

using namespace impasto;

namespace {

// Calls body(index, sample) for each of this thread's samples that exists.
template <int K, class Body>
IMPASTO_INLINE void over_samples(const int64* starts, int64 total, const float* spans,
                                 const float* outputs, int width, const Basis<K, float>& basis,
                                 const Body& body) {
  const int64 first = starts[thread_index()], end = starts[thread_index() + 1];
  for (int64 i = first; i >= 0 && i < end && i < total; ++i)
    body(i, FieldSample<K, float>(load_row<Outputs<K, float>>(outputs, i, width), basis,
                                  load_row<Span<float>>(spans, i)));
}

}  // namespace

IMPASTO_KERNEL(128)
composite(const float* rays, int64 count, const int64* starts, int64 total, const float* spans,
          const float* outputs, int width, int degree, float* segments) {
  const int64 ray = thread_index();
  if (ray >= count) return;
  with_field_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    const Basis<K, float> basis(load_row<Ray<float>>(rays, ray).direction);
    auto whole = Segment<float>::clear();
    over_samples(
        starts, total, spans, outputs, width, basis,
        [&](int64, const FieldSample<K, float>& sample) { whole = join(whole, sample.segment()); });
    store_row(segments, ray, whole);
  });
}

IMPASTO_KERNEL(128)
composite_backward(const float* rays, int64 count, const int64* starts, int64 total,
                   const float* spans, const float* outputs, int width, int degree,
                   const float* segments, const float* d_segments, float* d_outputs) {
  const int64 ray = thread_index();
  if (ray >= count) return;
  with_field_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    const Basis<K, float> basis(load_row<Ray<float>>(rays, ray).direction);
    CompositeBackward<K, float> backward(load_row<Segment<float>>(segments, ray),
                                         load_row<Segment<float>>(d_segments, ray));
    over_samples(starts, total, spans, outputs, width, basis,
                 [&](int64 i, const FieldSample<K, float>& sample) {
                   store_row(d_outputs + i * width, 0, backward.next(sample, basis));
                   for (int unused = 1 + 3 * K; unused < width; ++unused)
                     d_outputs[i * width + unused] = 0.f;
                 });
  });
}

IMPASTO_KERNEL(256)
join_segments(const float* front, const float* back, int64 count, float* joined) {
  const int64 i = thread_index();
  if (i < count)
    store_row(joined, i,
              join(load_row<Segment<float>>(front, i), load_row<Segment<float>>(back, i)));
}

IMPASTO_KERNEL(256)
join_segments_backward(const float* front, const float* back, int64 count, const float* d_joined,
                       float* d_front, float* d_back) {
  const int64 i = thread_index();
  if (i >= count) return;
  Segment<float> ahead, behind;
  join_backward(load_row<Segment<float>>(front, i), load_row<Segment<float>>(back, i),
                load_row<Segment<float>>(d_joined, i), ahead, behind);
  store_row(d_front, i, ahead);
  store_row(d_back, i, behind);
}
