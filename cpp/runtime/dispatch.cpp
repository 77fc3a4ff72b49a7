#include "runtime/dispatch.hpp"

#include <atomic>
#include <stdexcept>

namespace fastobs {
namespace {

std::atomic<std::size_t>& active() {
  static std::atomic<std::size_t> index{instruction_sets().size() - 1};
  return index;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names{"portable"};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return names;
  names.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    names.push_back("avx512");
  }
#endif
  return names;
}

std::size_t active_instruction_set() { return active(); }

void activate_instruction_set(std::size_t index) {
  if (index >= instruction_sets().size()) throw std::out_of_range("no such instruction set");
  active() = index;
}

}  // namespace fastobs
