#include "runtime/team.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "runtime/workers.hpp"

namespace fastobs {

using Clock = std::chrono::steady_clock;

Team::Team(std::size_t threads, std::function<void()> poll)
    : threads_(threads), poll_(std::move(poll)), last_poll_(Clock::now()) {}

void Team::poll_if_due() {
  if (Clock::now() - last_poll_ < std::chrono::milliseconds(100)) return;
  poll_();
  last_poll_ = Clock::now();
}

void Team::run(std::size_t items, std::size_t grain, const Range& body) {
  std::atomic<std::size_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const auto work = [&](bool is_caller) {
    try {
      for (std::size_t begin; !failed && (begin = next.fetch_add(grain)) < items;) {
        body(begin, std::min(items, begin + grain));
        if (is_caller) poll_if_due();
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };

  {
    const std::function<void()> help = [&] { work(false); };
    const std::size_t size = std::min(threads_, divide_up(items, grain));
    const BorrowedWorkers helpers(std::max<std::size_t>(size, 1) - 1, help);
    work(true);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fastobs
