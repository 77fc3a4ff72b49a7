// The scatter matrix. Pixels are centred in float64 as they are packed, multiplied in Real, and
// added up in float64. BLAS would need a pass over memory for the first step and one for the last.
#include <memory>
#include <utility>
#include <vector>

#include "kernels/linear.hpp"
#include "kernels/simd.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

constexpr size_t kVectors = 3;        // across a panel of pixels
constexpr size_t kDepthBytes = 2048;  // of each pixel, multiplied between additions to the total
constexpr size_t kGroupPixels = 192;  // the side of a task, whose panels fit the second cache

template <class Real>
class Scatter {
  static constexpr size_t kPanel = kVectors * kLanes<Real>;
  static constexpr size_t kRows = kLanes<Real> == 2 ? 3 : std::min(kRegisters / 4, kLanes<Real>);
  static constexpr size_t kGroup = kGroupPixels / kPanel;
  static constexpr size_t kDepth = kDepthBytes / sizeof(Real);

 public:
  Scatter(size_t count, size_t pixels, double* total)
      : pixels_(pixels),
        panels_(divide_up(pixels, kPanel)),
        // Small images are packed many at a time, to give the threads enough to do.
        capacity_(std::min(count, round_up(divide_up(1 << 19, pixels), kDepth))),
        packed_(new Vector<Real>[panels_ * capacity_ * kVectors]),
        total_(total) {
    for (size_t row = 0; row < panels_; row += kGroup) {
      for (size_t column = 0; column < row; column += kGroup) tasks_.emplace_back(row, column);
    }
    // The half-size tasks on the diagonal go last, to even out the threads' ends.
    for (size_t row = 0; row < panels_; row += kGroup) tasks_.emplace_back(row, row);
  }

  template <class Pixel>
  void add(Team& team, const BlockOf<Pixel>& block, const double* centre) {
    for (size_t first = 0; first < block.count; first += capacity_) {
      const auto part = block.part(first, std::min(block.count, first + capacity_));
      team.run(part.count, round_up(divide_up(1 << 18, pixels_), 16),
               [&](size_t begin, size_t end) { pack(part, centre, begin, end); });
      team.run(tasks_.size(), divide_up(256, part.count), [&](size_t begin, size_t end) {
        for (size_t task = begin; task < end; ++task) multiply_groups(tasks_[task], part.count);
      });
    }
  }

 private:
  Real* packed(size_t panel, size_t image) const {
    return reinterpret_cast<Real*>(&packed_[(panel * capacity_ + image) * kVectors]);
  }

  template <class Pixel>
  void pack(const BlockOf<Pixel>& block, const double* centre, size_t begin, size_t end) const {
    for (size_t batch = begin; batch < end; batch += 8) {
      for (size_t start = 0; start < pixels_; start += kPanel) {
        for (size_t image = batch; image < std::min(end, batch + 8); ++image) {
          const Pixel* __restrict source = block.image(image) + start;
          Real* __restrict target = packed(start / kPanel, image);
          const auto centred = [&](size_t i) {
            return Real(double(source[i]) - centre[start + i]);
          };
          if (start + kPanel <= pixels_) {
            for (size_t i = 0; i < kPanel; ++i) target[i] = centred(i);
          } else {
            for (size_t i = 0; i < kPanel; ++i) target[i] = start + i < pixels_ ? centred(i) : 0;
          }
        }
      }
    }
  }

  void multiply_groups(std::pair<size_t, size_t> corner, size_t count) const {
    const size_t row_end = std::min(pixels_, (corner.first + kGroup) * kPanel);
    const size_t panel_end = std::min(panels_, corner.second + kGroup);
    for (size_t image = 0; image < count; image += kDepth) {
      for (size_t panel = corner.second; panel < panel_end; ++panel) {
        for (size_t row = std::max(corner.first, panel) * kPanel; row < row_end; row += kRows) {
          multiply_tile(row, panel, image, std::min(kDepth, count - image));
        }
      }
    }
  }

  __attribute__((noinline)) void multiply_tile(size_t row, size_t panel, size_t image,
                                               size_t depth) const {
    const size_t rows = std::min(kRows, pixels_ - row);
    const size_t columns = std::min(kPanel, pixels_ - panel * kPanel);
    double* const target = total_ + row * pixels_ + panel * kPanel;
    for (size_t i = 0; i < rows; ++i) {
      for (size_t j = 0; j < columns; j += 8) __builtin_prefetch(target + i * pixels_ + j, 1, 2);
    }
    const Real* left = packed(row / kPanel, image) + row % kPanel;
    const Real* right = packed(panel, image);
    Vector<Real> sums[kRows][kVectors] = {};
    for (size_t step = 0; step < depth; ++step, left += kPanel, right += kPanel) {
      Vector<Real> across[kVectors];
      for (size_t j = 0; j < kVectors; ++j) across[j] = load<Real>(right + j * kLanes<Real>);
#pragma GCC unroll 8
      for (size_t i = 0; i < kRows; ++i) {
        for (size_t j = 0; j < kVectors; ++j) sums[i][j] += left[i] * across[j];
      }
    }
    Real tile[kRows][kPanel];
#pragma GCC unroll 8
    for (size_t i = 0; i < kRows; ++i) {
      for (size_t j = 0; j < kVectors; ++j) store(tile[i] + j * kLanes<Real>, sums[i][j]);
    }
    for (size_t i = 0; i < rows; ++i) {
      for (size_t j = 0; j < columns; ++j) target[i * pixels_ + j] += tile[i][j];
    }
  }

  const size_t pixels_, panels_, capacity_;
  const std::unique_ptr<Vector<Real>[]> packed_;
  double* const total_;
  std::vector<std::pair<size_t, size_t>> tasks_;
};

}  // namespace

void add_scatter(Team& team, const Block& any_block, const double* centre, double* total) {
  std::visit(
      [&](const auto& block) {
        using Real = typename std::decay_t<decltype(block)>::Real;
        Scatter<Real>(block.count, block.pixels, total).add(team, block, centre);
      },
      any_block);
}

void mirror(Team& team, double* matrix, size_t size, double scale) {
  constexpr size_t kTile = 8, kBand = 64;
  team.run(size, round_up(divide_up(1 << 18, size), kBand), [&](size_t begin, size_t end) {
    for (size_t left = 0; left < end; left += kTile) {
      for (size_t top = std::max(begin, left); top < end; top += kTile) {
        const size_t rows = std::min(kTile, end - top), columns = std::min(kTile, size - left);
        double tile[kTile][kTile] = {};
        for (size_t i = 0; i < rows; ++i) {
          double* line = matrix + (top + i) * size + left;
          for (size_t j = 0; j < columns; ++j) tile[i][j] = line[j] *= scale;
        }
        for (size_t j = 0; j < columns; ++j) {
          double* line = matrix + (left + j) * size + top;
          for (size_t i = top == left ? j + 1 : 0; i < rows; ++i) line[i] = tile[i][j];
        }
      }
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
