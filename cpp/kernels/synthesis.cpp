#include "kernels/synthesis.hpp"

#include <algorithm>
#include <vector>

#include "kernels/block.hpp"
#include "kernels/random.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

using Floats = Vector<float>;
constexpr size_t kWidth = kLanes<float>;

// About one huge page of output, so that threads do not queue for the same page fault.
size_t images_per_task(size_t pixels) { return divide_up(size_t{1} << 19, pixels); }

void finish_image(float* out, const float* background, size_t pixels, size_t image,
                  const Finish& finish) {
  const float* signal = finish.signals ? finish.signals + finish.choices[image] * pixels : nullptr;
  const float sd = finish.noise_sd;
  const auto emit = [=](size_t at, size_t count, Floats normals) FASTOBS_INLINED {
    Floats value = background ? load<float>(background + at, count) : Floats{};
    if (signal) value += load<float>(signal + at, count);
    read_ahead(out + at);
    store(out + at, value + normals * sd, count);
  };
  if (sd == 0) {
    for_vectors<float>(0, pixels,
                       [&](size_t at, size_t count) FASTOBS_INLINED { emit(at, count, Floats{}); });
  } else {
    for_normals(Draws(finish.noise), image, pixels, emit);
  }
}

// Sums an image's lumps into a buffer that stays in the cache.
class LumpPainter {
 public:
  explicit LumpPainter(const LumpField& field)
      : field_(field),
        canvas_(
            divide_up(size_t{field.sides[0]} * (field.sides[1] * field.sides[2] + kRows), kWidth) +
            kStrip) {
    for (size_t axis = 0; axis < 3; ++axis) {
      starts_[axis + 1] = starts_[axis] + round_up(field.sides[axis], kStrip * kWidth);
    }
  }

  const float* paint(const Draws& draws, size_t image) {
    const size_t lumps = field_.count(draws, image);
    profiles_.resize(std::max(profiles_.size(), lumps * starts_[3] / kWidth));
    float* const profiles = reinterpret_cast<float*>(profiles_.data());
    for (size_t lump = 0; lump < lumps; ++lump) {
      float place[3];
      field_.centre(draws, image, u32(lump), place);
      for (size_t axis = 0; axis < field_.axes; ++axis) {
        const float scale = axis == 0 ? field_.amplitude : 1.0f;
        for (size_t at = 0; at < field_.sides[axis]; at += kWidth) {
          const Floats distance = lane_numbers<float>() + float(at) - place[axis];
          store(profiles + lump * starts_[3] + starts_[axis] + at,
                field_.profile<VectorLanes>(distance) * scale);
        }
      }
    }
    float* const canvas = reinterpret_cast<float*>(canvas_.data());
    sum_profiles(canvas, profiles, lumps);
    return canvas;
  }

 private:
  // A tile of this many rows and vectors is summed in registers.
  static constexpr size_t kRows = kRegisters / 8, kStrip = 4;

  // A tile may run past the end of a row or a slice; in this order, later tiles overwrite that.
  void sum_profiles(float* canvas, const float* profiles, size_t lumps) const {
    const size_t columns = field_.sides[0], rows = field_.sides[1], slices = field_.sides[2];
    for (size_t slice = 0; slice < slices; ++slice) {
      for (size_t row = 0; row < rows; row += kRows) {
        for (size_t column = starts_[1]; column > 0;) {
          column -= kStrip * kWidth;
          Floats sums[kRows][kStrip] = {};
          for (size_t lump = 0; lump < lumps; ++lump) {
            const float* profile = profiles + lump * starts_[3];
            const float depth = field_.axes == 3 ? profile[starts_[2] + slice] : 1.0f;
            FASTOBS_UNROLL
            for (size_t i = 0; i < kRows; ++i) {
              const float weight = profile[starts_[1] + row + i] * depth;
              for (size_t j = 0; j < kStrip; ++j) {
                sums[i][j] += weight * load<float>(profile + column + j * kWidth);
              }
            }
          }
          float* corner = canvas + (slice * rows + row) * columns + column;
          FASTOBS_UNROLL
          for (size_t i = 0; i < kRows; ++i) {
            for (size_t j = 0; j < kStrip; ++j)
              store(corner + i * columns + j * kWidth, sums[i][j]);
          }
        }
      }
    }
  }

  const LumpField field_;
  size_t starts_[4] = {};  // where each axis's profile starts within a lump's, and the total
  std::vector<Floats> canvas_, profiles_;
};

}  // namespace

void fill_words(Team& team, u32* out, size_t count, size_t words, Draws draws) {
  team.run(count, images_per_task(4 * words + 16), [&](size_t begin, size_t end) {
    for (size_t image = begin; image < end; ++image) {
      for (size_t at = 0; at < words; at += 4) {
        u32 four[4];
        draws.words_at(image, u32(at / 4), four);
        std::copy_n(four, std::min<size_t>(4, words - at), out + image * words + at);
      }
    }
  });
}

void finish_images(Team& team, float* out, size_t count, size_t pixels, bool keep, Finish finish) {
  team.run(count, images_per_task(pixels), [&](size_t begin, size_t end) {
    for (size_t image = begin; image < end; ++image) {
      float* target = out + image * pixels;
      finish_image(target, keep ? target : nullptr, pixels, image, finish);
    }
  });
}

void fill_lumpy(Team& team, float* out, size_t count, LumpField field, Draws draws, Finish finish) {
  const size_t pixels = size_t{field.sides[0]} * field.sides[1] * field.sides[2];
  const size_t grain = images_per_task(pixels * (1 + field.counts.size / 64));
  team.run(count, grain, [&](size_t begin, size_t end) {
    LumpPainter painter(field);
    for (size_t image = begin; image < end; ++image) {
      finish_image(out + image * pixels, painter.paint(draws, image), pixels, image, finish);
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
