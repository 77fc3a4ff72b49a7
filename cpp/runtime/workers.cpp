#include "runtime/workers.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

namespace fastobs {
namespace {

using namespace std::chrono_literals;

struct Pool {
  std::mutex mutex;  // guards `idle`, and each worker's sleep
  std::vector<Worker*> idle;
};

// Never freed: workers may outlast the interpreter. A forked child, which has none, starts anew.
Pool& pool() {
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

// True if `ready` comes true within about the time that Python takes between two kernels.
template <class Ready>
bool spin_until(Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + 300us;
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    // Not yield(), which on a busy machine gives the core away for a whole time slice.
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

}  // namespace

class Worker {
 public:
  // Needs the pool's lock.
  void offer(const std::function<void()>& job) {
    job_ = &job;
    state_ = kOffered;
    wake_.notify_one();
  }

  void recall() {
    State offered = kOffered;
    if (state_.compare_exchange_strong(offered, kFree)) return;
    if (spin_until([&] { return state_ == kFree; })) return;
    while (state_ != kFree) std::this_thread::sleep_for(50us);
  }

  // The thread's life: it ends after a tenth of a second without a job.
  void serve() {
    const auto is_offered = [&] { return state_ == kOffered; };
    while (true) {
      if (!spin_until(is_offered)) {
        std::unique_lock lock(pool().mutex);
        if (!wake_.wait_for(lock, 100ms, is_offered) && leave_pool()) return;
      }
      if (State offered = kOffered; state_.compare_exchange_strong(offered, kRunning)) {
        (*job_)();
        state_ = kFree;
      }
    }
  }

 private:
  enum State { kFree, kOffered, kRunning };

  bool leave_pool() {
    auto& idle = pool().idle;
    const auto place = std::find(idle.begin(), idle.end(), this);
    if (place == idle.end()) return false;  // still borrowed
    idle.erase(place);
    return true;
  }

  std::atomic<State> state_{kFree};
  const std::function<void()>* job_ = nullptr;
  std::condition_variable wake_;
};

BorrowedWorkers::BorrowedWorkers(std::size_t count, const std::function<void()>& job) {
  if (count == 0) return;
  workers_.reserve(count);
  const std::lock_guard lock(pool().mutex);
  auto& idle = pool().idle;
  try {
    while (workers_.size() < count) {
      if (idle.empty()) {
        auto worker = std::make_unique<Worker>();
        Worker* started = worker.get();
        std::thread([owned = std::move(worker)] { owned->serve(); }).detach();
        workers_.push_back(started);
      } else {
        workers_.push_back(idle.back());
        idle.pop_back();
      }
      workers_.back()->offer(job);
    }
  } catch (const std::exception&) {
    // At the system's limit on threads, those that there are do all the work.
  }
}

BorrowedWorkers::~BorrowedWorkers() {
  if (workers_.empty()) return;
  for (Worker* worker : workers_) worker->recall();
  const std::lock_guard lock(pool().mutex);
  pool().idle.insert(pool().idle.end(), workers_.begin(), workers_.end());
}

}  // namespace fastobs
