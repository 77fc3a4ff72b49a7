// The random numbers of a Markov chain, which do not depend on the width of the vectors.
#pragma once

#include "kernels/random.hpp"

namespace fastobs::FASTOBS_ISA {

// One Philox counter for each step, made a batch at a time.
class StepDraws {
 public:
  struct Step {
    u32 choice;
    u32 words[2];
    float allowance;  // -2 ln(uniform): a move passes if it costs less
  };

  explicit StepDraws(const Draws& draws) : draws_(draws) {}

  FASTOBS_SHARED Step next() {
    if (used_ == kBatch) refill();
    const size_t at = used_++;
    return {words_[0][at], {words_[1][at], words_[2][at]}, allowances_[at]};
  }

 private:
  static constexpr size_t kBatch = 256;

  __attribute__((noinline)) void refill() {
    for (size_t at = 0; at < kBatch; at += 2 * kLanes<u32>) {
      Vector<u32> words[2][4];
      // The position has 32 bits; what is above them goes to the index.
      vector_words(draws_, made_ >> 32, u32(made_ + at), words);
      for (size_t group = 0; group < 2; ++group) {
        const size_t to = at + group * kLanes<u32>;
        for (size_t i = 0; i < 3; ++i) store(words_[i] + to, words[group][i]);
        store(allowances_ + to, minus_two_log<VectorLanes>(uniform<VectorLanes>(words[group][3])));
      }
    }
    made_ += kBatch;
    used_ = 0;
  }

  const Draws draws_;
  u64 made_ = 0;
  size_t used_ = kBatch;
  alignas(64) u32 words_[3][kBatch];
  alignas(64) float allowances_[kBatch];
};

// Uniform on 0 to limit - 1.
FASTOBS_SHARED u32 below(u32 limit, u32 word) { return u32(u64(word) * limit >> 32); }

}  // namespace fastobs::FASTOBS_ISA
