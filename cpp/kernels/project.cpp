// Each image is projected relative to its middle pixel, so an offset such as CT's -32768 costs no
// digits, and an image's outputs do not depend on the block that it came in.
#include <numeric>

#include "kernels/linear.hpp"
#include "kernels/reduce.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

constexpr size_t kChannels = kRegisters == 32 ? 5 : 2;
constexpr size_t kBatch = 8 * kTileImages;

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
    std::fill(outputs_ + begin * k_, outputs_ + end * k_, 0.0);
    if (k_ <= kChannels) return stream(block_.part(begin, end), outputs_ + begin * k_);
    for (size_t first = begin; first < end; first += kBatch) {
      reuse(block_.part(first, std::min(end, first + kBatch)), outputs_ + first * k_);
    }
  }

 private:
  // Few channels: memory is the limit, so each image is read once, from end to end.
  void stream(const BlockOf<Pixel>& part, double* outputs) {
    constexpr size_t kSpan = 4096;  // summed in Real before they join the float64 total
    for (size_t tile = 0; tile < part.tiles(); ++tile) {
      for (size_t from = 0; from < part.pixels; from += kSpan) {
        add_tile<kChannels>(part, tile, 0, from, std::min(part.pixels, from + kSpan), outputs);
      }
    }
  }

  // Many channels: a span of some stays in the first cache while a batch of images passes by.
  void reuse(const BlockOf<Pixel>& part, double* outputs) {
    constexpr size_t kSpan = 4096 / sizeof(Real);
    for (size_t from = 0; from < part.pixels; from += kSpan) {
      for (size_t j = 0; j < k_; j += kChannels) {
        for (size_t tile = 0; tile < part.tiles(); ++tile) {
          add_tile<kChannels>(part, tile, j, from, std::min(part.pixels, from + kSpan), outputs);
        }
      }
    }
  }

  Real offset(const Pixel* image) const { return image[block_.pixels / 2]; }

  template <size_t Channels>
  void add_tile(const BlockOf<Pixel>& part, size_t tile, size_t channel, size_t from, size_t to,
                double* outputs) {
    if constexpr (Channels > 1) {
      if (k_ - channel < Channels) {
        return add_tile<Channels - 1>(part, tile, channel, from, to, outputs);
      }
    }
    const Pixel* images[kTileImages];
    Real offsets[kTileImages];
    for (size_t i = 0; i < kTileImages; ++i) {
      images[i] = part.image(part.index(tile, i));
      offsets[i] = offset(images[i]);
      __builtin_prefetch(part.image(part.index(tile, i) + 1) + part.pixels / 2);
    }
    const Real* weights = weights_.row(channel);
    const size_t stride = weights_.stride * kLanes<Real>;
    Vector<Real> sums[kTileImages][Channels] = {};
    for_vectors<Real>(from, to, [&](size_t at, size_t count) FASTOBS_INLINED {
      Vector<Real> pixels[kTileImages];
#pragma GCC unroll 8
      for (size_t i = 0; i < kTileImages; ++i) {
        read_ahead(images[i] + at);
        pixels[i] = load<Real>(images[i] + at, count) - offsets[i];
      }
#pragma GCC unroll 8
      for (size_t j = 0; j < Channels; ++j) {
        const Vector<Real> weight = load<Real>(weights + j * stride + at);
        for (size_t i = 0; i < kTileImages; ++i) sums[i][j] += pixels[i] * weight;
      }
    });
#pragma GCC unroll 8
    for (size_t i = 0; i < kTileImages; ++i) {
      if (part.index(tile, i) >= part.count) break;
      for (size_t j = 0; j < Channels; ++j) {
        outputs[part.index(tile, i) * k_ + channel + j] +=
            sum_lanes<Real>(sums[i][j]) + (from == 0 ? offsets[i] * totals_[channel + j] : 0.0);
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
        const size_t step = k <= kChannels ? kTileImages : kBatch;
        const size_t grain = round_up(divide_up(1 << 23, block.pixels * (k + 7)), step);
        team.run(block.count, grain, [&](size_t begin, size_t end) { projector.run(begin, end); });
      },
      any_block);
}

}  // namespace fastobs::FASTOBS_ISA
