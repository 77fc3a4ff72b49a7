#include "kernels/poisson.hpp"

#include "kernels/random.hpp"
#include "shared/poisson.hpp"

namespace fastobs::FASTOBS_ISA {

void count_photons(Team& team, float* images, size_t count, size_t pixels, double dose,
                   Draws draws) {
  team.run(count, divide_up(size_t{1} << 16, pixels), [&](size_t begin, size_t end) {
    const double unit = 1 / dose;
    for (size_t image = begin; image < end; ++image) {
      float* const values = images + image * pixels;
      for_vectors<float>(0, pixels, [&](size_t at, size_t lanes) {
        Vector<u32> words[1][4];
        vector_words(draws, image, u32(at), words);
        for (size_t lane = 0; lane < lanes; ++lane) {
          u32 own[4] = {words[0][0][lane], words[0][1][lane], words[0][2][lane], words[0][3][lane]};
          const double mean = values[at + lane] * dose;
          values[at + lane] = float(poisson_count(mean, draws, image, u32(at + lane), own) * unit);
        }
      });
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
