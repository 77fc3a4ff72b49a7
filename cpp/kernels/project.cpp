// Each image is projected relative to its middle pixel, so an offset such as CT's -32768 costs no
// digits, and an image's outputs do not depend on the block that it came in.
#include <numeric>

#include "kernels/linear.hpp"
#include "kernels/reduce.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

constexpr size_t kImages = 4, kChannels = kRegisters == 32 ? 5 : 2;
constexpr size_t kBatch = 8 * kImages;

template <class Pixel>
class Projector {
  using Real = typename BlockOf<Pixel>::Real;

 public:
  Projector(const BlockOf<Pixel>& block, const double* channels, size_t k, double* outputs)
      : block_(block), weights_(channels, k, block.pixels), totals_(k), k_(k), outputs_(outputs) {
    for (size_t j = 0; j < k; ++j) {
      totals_[j] = std::reduce(channels + j * block.pixels, channels + (j + 1) * block.pixels);
    }
  }

  void run(size_t begin, size_t end) {
    for (size_t image = begin; image < end; ++image) {
      for (size_t j = 0; j < k_; ++j) outputs_[image * k_ + j] = offset(image) * totals_[j];
    }
    // A span of several channels stays in the first cache while a batch of images passes by.
    const size_t span = (k_ <= 2 ? 16384 : 4096) / sizeof(Real);
    for (size_t batch = begin; batch < end; batch += kBatch) {
      const size_t stop = std::min(end, batch + kBatch);
      for (size_t from = 0; from < block_.pixels; from += span) {
        const size_t to = std::min(block_.pixels, from + span);
        for (size_t j = 0; j < k_; j += kChannels) {
          for (size_t image = batch; image < stop; image += kImages) {
            add_tile<kChannels>(image, stop, j, from, to);
          }
        }
      }
    }
  }

 private:
  Real offset(size_t image) const { return block_.image(image)[block_.pixels / 2]; }

  template <size_t Channels>
  void add_tile(size_t first, size_t stop, size_t channel, size_t from, size_t to) {
    if constexpr (Channels > 1) {
      if (k_ - channel < Channels) return add_tile<Channels - 1>(first, stop, channel, from, to);
    }
    const Pixel* images[kImages];
    Real offsets[kImages];
    for (size_t i = 0; i < kImages; ++i) {
      images[i] = block_.image(first + i);
      offsets[i] = offset(first + i);
    }
    const Real* weights = weights_.row(channel);
    const size_t stride = weights_.stride * kLanes<Real>;
    Vector<Real> sums[kImages][Channels] = {};
    for_vectors<Real>(from, to, [&](size_t at, size_t count) FASTOBS_INLINED {
      Vector<Real> pixels[kImages];
#pragma GCC unroll 8
      for (size_t i = 0; i < kImages; ++i)
        pixels[i] = load<Real>(images[i] + at, count) - offsets[i];
#pragma GCC unroll 8
      for (size_t j = 0; j < Channels; ++j) {
        const Vector<Real> weight = load<Real>(weights + j * stride + at);
        for (size_t i = 0; i < kImages; ++i) sums[i][j] += pixels[i] * weight;
      }
    });
#pragma GCC unroll 8
    for (size_t i = 0; i < kImages; ++i) {
      if (first + i >= stop) break;
      for (size_t j = 0; j < Channels; ++j) {
        outputs_[(first + i) * k_ + channel + j] += sum_lanes<Real>(sums[i][j]);
      }
    }
  }

  const BlockOf<Pixel> block_;
  PaddedRows<Real> weights_;
  std::vector<double> totals_;
  const size_t k_;
  double* const outputs_;
};

}  // namespace

void project(Team& team, const Block& any_block, const double* channels, size_t k,
             double* outputs) {
  std::visit(
      [&](const auto& block) {
        Projector projector(block, channels, k, outputs);
        const size_t grain = round_up(divide_up(1 << 22, block.pixels * (k + 7)), kBatch);
        team.run(block.count, grain, [&](size_t begin, size_t end) { projector.run(begin, end); });
      },
      any_block);
}

}  // namespace fastobs::FASTOBS_ISA
