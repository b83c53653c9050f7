// Sums over the pixels of each splat. Each tile leaves its part in a slot of its own, and the slots
// are then added up in order, so the result repeats exactly.
#pragma once

#include "kept_memory.h"
#include "parallel.h"
#include "splat/tile.h"

namespace impasto {

// Sums is a struct of a multiple of four Floats.
template <class Sums>
class Slots {
  static constexpr int kWidth = kColumnsOf<Sums>;

  struct alignas(64) Slot {
    float sums[kWidth];
    uint64_t stamp;  // the call that last wrote it: hidden splats' are neither written nor cleared
  };

 public:
  explicit Slots(const Tiles& tiles)
      : first_slots(tiles.first_slots.data()), slots(kept_memory<Slot>(tiles.first_slots.back())) {
    thread_local uint64_t calls = 0;
    stamp = ++calls;
  }

  // Calls add(sums) on zeros, and leaves the result in the intersection's slot.
  template <class Add>
  IMPASTO_INLINE void fill(const Tile::Intersection& isect, const Add& add) const {
    Slot& slot = slots[isect.slot];
    // Another core may have read it last, and a store that waits for it holds up all the others.
    __builtin_prefetch(&slots[isect.later_slot], 1);
    Sums sums{};
    add(sums);
    const Floats* columns = columns_of(sums);
    IMPASTO_UNROLL
    for (int i = 0; i < kWidth; i += 4)
      store_quad<4>(slot.sums + i,
                    lane_sums(columns[i], columns[i + 1], columns[i + 2], columns[i + 3]));
    slot.stamp = stamp;
  }

  // Stores finish(sums, splat) for each splat, or zeros for one that cannot be drawn.
  template <class Finish>
  void gather(const float* splats, int64_t count, float* results, int threads,
              const Finish& finish) const {
    parallel_batches(threads, count, [&](const Batch& batch) {
      const auto splat = load_rows<Splat<Floats>>(splats, batch);
      const Mask drawn = is_drawable(splat, Footprint(splat));
      store_rows(results, batch, only_where(drawn, finish(total(batch), splat)));
    });
  }

 private:
  IMPASTO_INLINE Sums total(const Batch& batch) const {
    static constexpr Slot kNothing{};
    float totals[kLanes][kWidth];
    for (int lane = 0; lane < batch.size; ++lane) {
      Quad sum[kWidth / 4] = {};
      for (int i = first_slots[batch.row[lane]]; i < first_slots[batch.row[lane] + 1]; ++i) {
        const Slot* choices[] = {&kNothing, &slots[i]};
        const float* sums = choices[slots[i].stamp == stamp]->sums;
        for (int q = 0; q < kWidth / 4; ++q) sum[q] += load_quad<4>(sums + 4 * q);
      }
      std::memcpy(totals[lane], sum, sizeof sum);
    }
    return load_rows<Sums>(totals[0], Batch(0, batch.size));
  }

  const int32_t* first_slots;
  Slot* slots;
  uint64_t stamp;
};

}  // namespace impasto
