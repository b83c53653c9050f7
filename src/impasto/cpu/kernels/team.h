// A team of threads that all run one function.
//
// On Linux the team is torch's own, through OpenMP. On macOS and Windows, torch's OpenMP aborts if
// it meets a second one, so the kernels keep threads of their own there.
#pragma once

#ifdef _OPENMP
#include <omp.h>
#else
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#endif

namespace impasto {

#ifdef _OPENMP

inline int thread_number() { return omp_get_thread_num(); }

// Calls work() on this thread, whose number is 0, and on up to threads − 1 others. It must not
// throw, and any one of the calls must be able to do all the work.
template <class Work>
void run_team(int threads, const Work& work) {
#pragma omp parallel num_threads(threads) if (threads > 1)
  work();
}

#else

inline int& thread_number() {
  thread_local int number = 0;
  return number;
}

class Team {
 public:
  // Returns false, having done nothing, if another thread has the team.
  bool run(int threads, const std::function<void()>& given) {
    std::unique_lock lock(mutex);
    if (work) return false;
    for (; helpers < threads - 1; ++helpers) std::thread(&Team::help, this).detach();
    work = &given;
    next = 1;
    size = threads;
    lock.unlock();
    wanted.notify_all();
    given();
    lock.lock();
    size = 0;  // a helper that has not woken yet would find nothing left to do
    finished.wait(lock, [&] { return working == 0; });
    work = nullptr;
    return true;
  }

 private:
  void help() {
    for (std::unique_lock lock(mutex);;) {
      wanted.wait(lock, [&] { return next < size; });
      thread_number() = next++;
      ++working;
      lock.unlock();
      (*work)();
      lock.lock();
      if (--working == 0) finished.notify_one();
    }
  }

  std::mutex mutex;
  std::condition_variable wanted, finished;
  const std::function<void()>* work = nullptr;
  int helpers = 0, next = 0, size = 0, working = 0;
};

inline Team& team() {
  static Team& shared = *new Team;  // never destroyed, since its threads wait on it to the end
  return shared;
}

template <class Work>
void run_team(int threads, const Work& work) {
  if (threads < 2 || !team().run(threads, std::cref(work))) work();
}

#endif

}  // namespace impasto
