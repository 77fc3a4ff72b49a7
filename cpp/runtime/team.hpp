// The threads that run one kernel.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

namespace fastobs {

class Team {
 public:
  using Range = std::function<void(std::size_t begin, std::size_t end)>;

  // `poll` runs on the calling thread between tasks, a few times a second, and may throw to stop.
  Team(std::size_t threads, std::function<void()> poll);

  // Calls `body` on each consecutive range of `grain` items. The ranges do not depend on the
  // number of threads, so neither need the result.
  void run(std::size_t items, std::size_t grain, const Range& body);

 private:
  void poll_if_due();

  std::size_t threads_;
  std::function<void()> poll_;
  std::chrono::steady_clock::time_point last_poll_;
};

constexpr std::size_t divide_up(std::size_t amount, std::size_t step) {
  return (amount + step - 1) / step;
}

constexpr std::size_t round_up(std::size_t amount, std::size_t step) {
  return divide_up(amount, step) * step;
}

}  // namespace fastobs
