// Loops over threads. No kernel's result depends on which thread ran what.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "rows.h"
#include "team.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace impasto {

// Transmittances and Adam's moments decay into denormals, which can be a hundred times slower.
// The threads are torch's too, so their mode is put back afterwards.
class FlushDenormals {
#if defined(__SSE2__)
  const unsigned saved = _mm_getcsr();

 public:
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#elif defined(__aarch64__)
  uint64_t saved;

 public:
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(saved));
    asm volatile("msr fpcr, %0" : : "r"(saved | 1u << 24));
  }
  ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(saved)); }
#endif
};

// Calls task(0) to task(count − 1), handing them out in order. A task must not throw.
template <class Task>
void parallel_for(int threads, int64_t count, const Task& task) {
  alignas(128) std::atomic<int64_t> taken{0};
  run_team(count > 1 ? threads : 1, [&] {
    [[maybe_unused]] const FlushDenormals flush;
    for (int64_t i; (i = taken++) < count;) task(i);
  });
}

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Calls task(chunk, first, end) for consecutive chunks of `size` items. Each thread starts on its
// own stretch of them, whose rows are likely to be in its cache from the last kernel, and then
// helps with the others.
template <class Task>
void parallel_chunks(int threads, int64_t count, int64_t size, const Task& task) {
  struct alignas(128) Stretch {
    std::atomic<int64_t> taken{0};
  };
  const int64_t chunks = divide_up(count, size);
  const int used = int(std::min<int64_t>(threads, chunks));
  std::vector<Stretch> stretches(used);
  run_team(chunks > 1 ? threads : 1, [&] {
    [[maybe_unused]] const FlushDenormals flush;
    for (int turn = 0; turn < used && thread_number() < used; ++turn) {
      const int owner = (thread_number() + turn) % used;
      const int64_t first = chunks * owner / used, end = chunks * (owner + 1) / used;
      std::atomic<int64_t>& taken = stretches[owner].taken;
      for (int64_t chunk; first + taken < end && (chunk = first + taken++) < end;)
        task(chunk, chunk * size, std::min(count, (chunk + 1) * size));
    }
  });
}

// Calls task(batch) for consecutive batches of `count` positions.
template <class Task>
void parallel_batches(int threads, int64_t count, const Task& task) {
  parallel_chunks(threads, count, 1024, [&](int64_t, int64_t first, int64_t end) {
    for (; first < end; first += kLanes) task(Batch(first, end));
  });
}

}  // namespace impasto
