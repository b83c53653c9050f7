// Memory that is kept between calls, since fresh pages cost more than the work that is done in
// them.
#pragma once

#include <cstddef>
#include <vector>

namespace impasto {

// Room for `count` items, until this thread's next call for the same Purpose. New room is zeros.
template <class Item, class Purpose = Item>
Item* kept_memory(std::size_t count) {
  thread_local std::vector<Item> kept;
  if (kept.size() < count) {
    kept = std::vector<Item>();
    kept.resize(count + count / 4);
  }
  return kept.data();
}

}  // namespace impasto
