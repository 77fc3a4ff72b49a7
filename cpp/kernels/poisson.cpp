#include "kernels/poisson.hpp"

#include "kernels/random.hpp"
#include "shared/poisson.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

struct CountLanes : VectorLanes {
  static FASTOBS_SHARED bool any(Vector<int> holds) {
#if defined(__AVX512F__)
    return _mm512_movepi32_mask(__m512i(holds));
#elif defined(__AVX2__)
    return _mm256_movemask_ps(__m256(holds));
#else
    return sum_lanes<int>(holds);
#endif
  }
};

}  // namespace

void count_photons(Team& team, float* images, size_t count, size_t pixels, float dose,
                   Draws draws) {
  team.run(count, divide_up(size_t{1} << 17, pixels), [&](size_t begin, size_t end) {
    for (size_t image = begin; image < end; ++image) {
      float* const values = images + image * pixels;
      for_vectors<float>(0, pixels, [&](size_t at, size_t lanes) FASTOBS_INLINED {
        const auto draw = [&](u32 offset, Vector<u32>(&words)[4]) FASTOBS_INLINED {
          Vector<u32> group[1][4];
          vector_words(draws, image, u32(at) + offset, group);
          for (int i = 0; i < 4; ++i) words[i] = group[0][i];
        };
        const auto means = load<float>(values + at, lanes) * dose;
        store(values + at, poisson_count<CountLanes>(means, draw) / dose, lanes);
      });
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
