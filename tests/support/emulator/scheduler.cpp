// Runs a grid on the host, with each thread of a block as a fibre.
//
// A warp runs as far ahead of the others as barriers allow, and a lane as far ahead of its warp as
// shuffles allow. So in one order or the other, a missing barrier reads stale or poisoned memory.
// In shuffled order, blocks and lanes run in a random order, and warps take turns of random length.
#include "emulated.h"

#include <algorithm>
#include <atomic>
#include <boost/context/detail/fcontext.hpp>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace emulator {

thread_local Indices indices;
bool tensor_cores;

namespace {

// Boost's own fibre class would need a special build of the library to run under ASan.
using namespace boost::context::detail;

constexpr int kWarp = 32, kMostThreads = 1024;
constexpr size_t kStackBytes = 128 << 10;
constexpr int kHostThreads = 2;

enum class Wait { kNothing, kWarp, kBlock, kEnded };

// 0 is forward and 1 is in reverse. Any other order is shuffled, and is the seed of that.
class Order {
 public:
  explicit Order(unsigned order = 0) : order(order), random(order) {}

  bool is_shuffled() const { return order > 1; }
  bool ends_turn() { return is_shuffled() && random() % 8 == 0; }

  // Fills a range with the numbers from 0, in this order.
  template <class Iterator>
  void fill(Iterator first, Iterator end) {
    std::iota(first, end, 0);
    if (order == 1) std::reverse(first, end);
    if (is_shuffled()) std::shuffle(first, end, random);
  }

 private:
  unsigned order;
  std::minstd_rand random;
};

struct Fibre {
  std::unique_ptr<char[]> stack;
  fcontext_t context;
  Wait wait;
  int line;
  uint32_t offered;
};

// Runs blocks, one at a time, on one host thread.
class Worker {
 public:
  bool run_block(void (*body)(void**), void** body_arguments) {
    kernel = body, arguments = body_arguments, misused = false;
    shared.clear();
    const int threads = blockDim.x;
    for (int i = 0; i < threads; ++i) start(fibres[i]);
    while (true) {
      for (bool running = true; std::exchange(running, false);) {
        int warps[kMostThreads / kWarp];
        order.fill(warps, warps + threads / kWarp);
        for (int i = 0; i < threads / kWarp; ++i) {
          if (!take_turn(warps[i] * kWarp)) return false;
          running |= fibres[warps[i] * kWarp].wait == Wait::kWarp;
        }
      }
      if (misused || !all_alike(0, threads)) return false;
      if (fibres[0].wait == Wait::kEnded) return true;
      all_voted = true;
      for (int i = 0; i < threads; ++i) {
        all_voted &= fibres[i].offered != 0;
        fibres[i].wait = Wait::kNothing;
      }
    }
  }

  void pause(Wait wait, int line, uint32_t offered) {
    Fibre& fibre = fibres[threadIdx.x];
    fibre.wait = wait, fibre.line = line, fibre.offered = offered;
    leaving_for(host_stack, host_stack_bytes);
    arrive(jump_fcontext(scheduler, nullptr));
  }

  std::map<int, std::unique_ptr<void, decltype(&std::free)>> shared;
  uint32_t exchanged[kMostThreads];
  Order order;
  bool all_voted, misused;

 private:
  // At most until the whole warp is at a barrier or has ended. False if its lanes part ways at a
  // shuffle.
  bool take_turn(int first) {
    if (fibres[first].wait == Wait::kBlock || fibres[first].wait == Wait::kEnded) return true;
    do {
      int lanes[kWarp];
      order.fill(lanes, lanes + kWarp);
      bool exchanging = false;
      for (const int lane : lanes) {
        resume(first + lane);
        exchanging |= fibres[first + lane].wait == Wait::kWarp;
      }
      if (!exchanging) return true;
      if (!all_alike(first, kWarp)) return false;
      for (int i = first; i < first + kWarp; ++i) exchanged[i] = fibres[i].offered;
    } while (!order.ends_turn());
    return true;
  }

  bool all_alike(int first, int count) const {
    for (int i = first + 1; i < first + count; ++i)
      if (fibres[i].wait != fibres[first].wait || fibres[i].line != fibres[first].line) {
        std::fprintf(stderr, "threads %d and %d wait at lines %d and %d (0 is the kernel's end)\n",
                     first, i, fibres[first].line, fibres[i].line);
        return false;
      }
    return true;
  }

  void start(Fibre& fibre) {
    if (!fibre.stack) fibre.stack.reset(new char[kStackBytes]);
    fibre.wait = Wait::kNothing;
#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(fibre.stack.get() + kStackBytes - 1024, 1024);  // never unwound
#endif
    fibre.context =
        make_fcontext(fibre.stack.get() + kStackBytes, kStackBytes, [](transfer_t from) {
          auto& worker = *static_cast<Worker*>(from.data);
          worker.arrive(from);
          worker.kernel(worker.arguments);
          worker.pause(Wait::kEnded, 0, 0);
        });
  }

  void resume(int thread) {
    threadIdx.x = thread;
    leaving_for(fibres[thread].stack.get(), kStackBytes);
    fibres[thread].context = jump_fcontext(fibres[thread].context, this).fctx;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
#endif
  }

  void leaving_for([[maybe_unused]] const void* stack, [[maybe_unused]] size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(nullptr, stack, bytes);
#endif
  }

  void arrive(transfer_t from) {
    scheduler = from.fctx;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, &host_stack, &host_stack_bytes);
#endif
  }

  Fibre fibres[kMostThreads];
  void (*kernel)(void**);
  void** arguments;
  fcontext_t scheduler;
  const void* host_stack;
  size_t host_stack_bytes;
};

thread_local Worker* worker;

}  // namespace

void* shared_memory(int line, size_t bytes) {
  auto [entry, fresh] = worker->shared.try_emplace(line, nullptr, std::free);
  if (fresh) {
    // Both are NaNs as floats. As integers, one is −1 and the other far too large.
    const uint16_t poison = worker->order.is_shuffled() ? 0x7fc0 : 0xffff;
    entry->second.reset(std::malloc(bytes));
    for (size_t i = 0; i < bytes; ++i)
      static_cast<uint8_t*>(entry->second.get())[i] = poison >> i % 2 * 8;
  }
  return entry->second.get();
}

bool block_all(int line, bool vote) {
  worker->pause(Wait::kBlock, line, vote);
  return worker->all_voted;
}

const uint32_t* warp_exchange(int line, unsigned mask, uint32_t value) {
  worker->misused |= mask != 0xffffffffu;  // partial warps are not emulated
  worker->pause(Wait::kWarp, line, value);
  return worker->exchanged + threadIdx.x / kWarp * kWarp;
}

}  // namespace emulator

// Returns whether every block ran to its end. Blocks go to two host threads in turn,
// with nothing to order them, so TSan sees any access between blocks that is not atomic. One call
// at a time.
extern "C" bool run_grid(void (*kernel)(void**), void** arguments, unsigned across, unsigned down,
                         unsigned deep, unsigned threads, unsigned order) {
  using namespace emulator;
  static Worker workers[kHostThreads];
  if (threads % kWarp || threads > kMostThreads) return false;
  std::atomic<bool> sound = true;
  std::vector<uint64_t> blocks(uint64_t(across) * down * deep);
  Order(order).fill(blocks.begin(), blocks.end());
  const auto run_share = [&](int share) {
    worker = &workers[share];
    blockDim = {threads, 1, 1}, gridDim = {across, down, deep};
    worker->order = Order(order > 1 ? order + share : order);
    for (size_t i = share; i < blocks.size(); i += kHostThreads) {
      const uint64_t n = blocks[i];
      blockIdx = {unsigned(n % across), unsigned(n / across % down), unsigned(n / across / down)};
      if (!worker->run_block(kernel, arguments)) sound.store(false, std::memory_order_relaxed);
    }
  };
  std::thread other(run_share, 1);
  run_share(0);
  other.join();
  return sound;
}
