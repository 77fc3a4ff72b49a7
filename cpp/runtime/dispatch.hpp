// Chooses, at run time, among the copies of a kernel that were compiled for each instruction set.
#pragma once

#include <string>
#include <vector>

namespace fastobs {

// The sets that this processor runs, slowest first.
std::vector<std::string> instruction_sets();
std::size_t active_instruction_set();
void activate_instruction_set(std::size_t index);

}  // namespace fastobs

// FASTOBS_KERNEL(void name(arguments)) declares every copy; FASTOBS_DISPATCH(name) picks one.
#define FASTOBS_KERNEL(...)     \
  namespace fastobs::portable { \
  __VA_ARGS__;                  \
  }                             \
  namespace fastobs::avx2 {     \
  __VA_ARGS__;                  \
  }                             \
  namespace fastobs::avx512 {   \
  __VA_ARGS__;                  \
  }

#ifdef __x86_64__
#define FASTOBS_DISPATCH(name)                                      \
  (fastobs::active_instruction_set() == 2   ? fastobs::avx512::name \
   : fastobs::active_instruction_set() == 1 ? fastobs::avx2::name   \
                                            : fastobs::portable::name)
#else
#define FASTOBS_DISPATCH(name) fastobs::portable::name
#endif
