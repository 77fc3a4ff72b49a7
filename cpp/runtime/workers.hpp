// Threads that outlive one kernel by a moment, since starting one costs as much as a small kernel.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace fastobs {

class Worker;

// Offers `job`, which must not throw, to up to `count` other threads. Going out of scope takes back
// the offers that no thread has taken up, and waits for the rest.
class BorrowedWorkers {
 public:
  BorrowedWorkers(std::size_t count, const std::function<void()>& job);
  BorrowedWorkers(const BorrowedWorkers&) = delete;
  ~BorrowedWorkers();

 private:
  std::vector<Worker*> workers_;
};

}  // namespace fastobs
