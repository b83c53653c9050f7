// The hash grid. Corners are found with a point in each lane; a row of the table is one quad.
#include "field/kernels.h"
#include "parallel.h"

namespace impasto {
namespace {

// Long enough that a coarse level stays in the cache while it is read, short enough that the
// features do too.
constexpr int kPointsAChunk = 1024;

IMPASTO_INLINE void add_quad(float* to, Quad amount) {
  store_quad<4>(to, load_quad<4>(to) + amount);
}

// Calls fetch(corners) for each batch of points, then body(point, corners, lane) for each of those.
template <bool kProbed, class Fetch, class Body>
IMPASTO_INLINE void over_corners(Level level, int choices, const float* points, int64_t first,
                                 int64_t end, const Fetch& fetch, const Body& body) {
  if (!kProbed) level.probes = 0;
  for (; first < end; first += kLanes) {
    const Batch batch(first, end);
    Corners<Floats> corners(level, choices, load_rows<Vec3<Floats>>(points, batch));
    fetch(corners);
    for (int lane = 0; lane < batch.size; ++lane) body(first + lane, corners, lane);
  }
}

template <bool kProbed>
void encode_level(const GridArrays& grid, int index, const float* points, int64_t first,
                  int64_t end, float* features) {
  const int64_t width = kFeatures * grid.levels.size();
  const float* table = grid.table;
  const uint8_t* picks = grid.picks;
  const unsigned last_choice = grid.choices - 1;
  over_corners<kProbed>(
      grid.levels[index], grid.choices, points, first, end, [](Corners<Floats>&) {},
      [=](int64_t point, const Corners<Floats>& corners, int lane) {
        Quad sums[2] = {};
        IMPASTO_UNROLL
        for (int c = 0; c < 8; ++c) {
          size_t row = corners.row[c][lane];
          if constexpr (kProbed) row += picks[corners.probe[c][lane]] & last_choice;
          sums[c & 1] += corners.weight[c][lane] * load_quad<4>(table + kFeatures * row);
        }
        store_quad<4>(features + point * width + kFeatures * index, sums[0] + sums[1]);
      });
}

// The backward pass takes a probe for the mean of its choices, weighted by its shares.
template <int N>
IMPASTO_INLINE void spread_over_choices(Quad gradient, const float* __restrict rows,
                                        const float* __restrict shares, float* __restrict d_rows,
                                        float* __restrict d_shares) {
  IMPASTO_UNROLL
  for (int k = 0; k < N; ++k) add_quad(d_rows + kFeatures * k, shares[k] * gradient);
  const auto product = [&](int k) { return gradient * load_quad<4>(rows + kFeatures * k); };
  if constexpr (N < 4) {
    for (int k = 0; k < N; ++k)
      d_shares[k] += product(k)[0] + product(k)[1] + product(k)[2] + product(k)[3];
  } else {
    const auto paired = [](Quad a, Quad b) {
      return Quad{a[0], a[2], b[0], b[2]} + Quad{a[1], a[3], b[1], b[3]};
    };
    IMPASTO_UNROLL
    for (int k = 0; k < N; k += 4)
      add_quad(d_shares + k,
               paired(paired(product(k), product(k + 1)), paired(product(k + 2), product(k + 3))));
  }
}

template <int N>
void step_probes(const Stepped& z, const Batch& batch, float* all_shares, uint8_t* picks) {
  using Row = Choices<N, Floats>;
  Row logits = load_rows<Row>(z.values, batch), shares = load_rows<Row>(all_shares, batch);
  Row first = load_rows<Row>(z.first, batch), second = load_rows<Row>(z.second, batch);
  const Floats pick = learn_probe(logits, first, second, shares, load_rows<Row>(z.gradient, batch),
                                  z.rate, z.betas);
  store_rows(z.values, batch, logits);
  store_rows(z.first, batch, first);
  store_rows(z.second, batch, second);
  store_rows(all_shares, batch, shares);
  std::fill_n(z.gradient + batch.row[0] * N, batch.size * N, 0.f);
  for (int lane = 0; lane < batch.size; ++lane) picks[batch.row[lane]] = uint8_t(pick[lane]);
}

}  // namespace

void encode(const GridArrays& grid, const float* points, int64_t count, float* features,
            int threads) {
  parallel_chunks(threads, count, kPointsAChunk, [&](int64_t, int64_t first, int64_t end) {
    for (size_t index = 0; index < grid.levels.size(); ++index)
      (grid.levels[index].probes ? encode_level<true> : encode_level<false>)(grid, index, points,
                                                                             first, end, features);
  });
}

// A level has one thread, so that sums need no atomics and come in a fixed order.
void encode_backward_add(const GridArrays& grid, const float* points, int64_t count,
                         const float* d_features, const float* shares, float* d_table,
                         float* d_shares, int threads) {
  const int64_t levels = grid.levels.size();
  parallel_for(threads, levels, [&](int64_t task) {
    const Level level = grid.levels[levels - 1 - task];  // the slowest first
    const float *gradients = d_features + kFeatures * (levels - 1 - task), *table = grid.table;
    const auto gradient_of = [=](int64_t point) {
      return load_quad<4>(gradients + point * kFeatures * levels);
    };
    if (!level.probes) {
      return over_corners<false>(
          level, 1, points, 0, count, [](Corners<Floats>&) {},
          [=](int64_t point, const Corners<Floats>& corners, int lane) {
            const Quad gradient = gradient_of(point);
            IMPASTO_UNROLL
            for (int c = 0; c < 8; ++c)
              add_quad(d_table + kFeatures * size_t(corners.row[c][lane]),
                       corners.weight[c][lane] * gradient);
          });
    }
    with_choices(grid.choices, [&](auto choices) {
      constexpr size_t N = choices.value;
      over_corners<true>(
          level, N, points, 0, count,
          [=](Corners<Floats>& corners) {
            for (int c = 0; c < 8; c += 2) {
              for (int lane = 0; lane < kLanes; ++lane) {
                __builtin_prefetch(shares + N * corners.probe[c][lane]);
                __builtin_prefetch(d_shares + N * corners.probe[c][lane]);
              }
            }
          },
          [=](int64_t point, const Corners<Floats>& corners, int lane) {
            const Quad gradient = gradient_of(point);
            for (int c = 0; c < 8; ++c) {
              const size_t at = kFeatures * size_t(corners.row[c][lane]);
              const size_t probe = N * corners.probe[c][lane];
              spread_over_choices<N>(corners.weight[c][lane] * gradient, table + at, shares + probe,
                                     d_table + at, d_shares + probe);
            }
          });
    });
  });
}

void adam_touched(const Stepped& p, int64_t count, int threads) {
  const auto step = [&](float* values, float* firsts, float* seconds, float* gradients) {
    const Floats gradient = load(gradients);
    if (bits_of(gradient == 0.f) == (1u << kLanes) - 1) return;
    Floats value = load(values), first = load(firsts), second = load(seconds);
    adam_where_touched<Floats>(value, first, second, gradient, p.rate, p.betas);
    store(values, value);
    store(firsts, first);
    store(seconds, second);
    store(gradients, 0.f);
  };
  parallel_chunks(threads, count, 1 << 14, [&](int64_t, int64_t at, int64_t end) {
    for (; at + kLanes <= end; at += kLanes)
      step(p.values + at, p.first + at, p.second + at, p.gradient + at);
    float* arrays[] = {p.values, p.first, p.second, p.gradient};
    float rest[4][kLanes] = {};
    for (int i = 0; i < 4; ++i) std::copy(arrays[i] + at, arrays[i] + end, rest[i]);
    step(rest[0], rest[1], rest[2], rest[3]);
    for (int i = 0; i < 4; ++i) std::copy_n(rest[i], end - at, arrays[i] + at);
  });
}

void learn_probes(const Stepped& logits, int64_t count, int choices, float* shares, uint8_t* picks,
                  int threads) {
  with_choices(choices, [&](auto n) {
    parallel_batches(threads, count, [&](const Batch& batch) {
      step_probes<decltype(n)::value>(logits, batch, shares, picks);
    });
  });
}

}  // namespace impasto
