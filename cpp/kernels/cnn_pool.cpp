// A 4 x 4 maximum is one along rows and then one down columns, through a ring of four rows.
#include "kernels/cnn_tiles.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

constexpr size_t kWindow = 4;

FASTOBS_SHARED Float largest(const Float (&values)[kWindow]) {
  return larger(larger(values[0], values[1]), larger(values[2], values[3]));
}

// Adds `amount` to the share of the first largest value, as torch does.
FASTOBS_SHARED void add_at_largest(const Float (&values)[kWindow], Float amount,
                                   Float (&shares)[kWindow]) {
  const Float best = largest(values);
  unrolled<kWindow>([&](size_t i) FASTOBS_INLINED {
    const Float taken = values[i] == best ? amount : Float{};
    shares[i] += taken;
    amount -= taken;
  });
}

// Calls body(at, window) for each run of four normalized values of a row.
template <class Body>
FASTOBS_SHARED void for_windows(const Float* row, size_t count, const float* affine, Body body) {
  const float scale = affine[0], shift = affine[1];
  Float window[kWindow];
  unrolled<kWindow - 1>([&](size_t i) FASTOBS_INLINED { window[i + 1] = row[i] * scale + shift; });
  for (size_t at = 0; at < count; ++at) {
    unrolled<kWindow - 1>([&](size_t i) FASTOBS_INLINED { window[i] = window[i + 1]; });
    window[kWindow - 1] = row[at + kWindow - 1] * scale + shift;
    body(at, window);
  }
}

struct Ring {
  explicit Ring(size_t columns) : columns(columns), values(kWindow * columns) {}

  Float* operator[](size_t row) { return values.data() + row % kWindow * columns; }

  void take_maxima(size_t row, const Float* source, const float* affine) {
    Float* target = (*this)[row];
    const size_t count = columns;
    for_windows(source, count, affine, [&](size_t at, const auto& window) FASTOBS_INLINED {
      prefetch(source + at + count + kWindow, 1);
      target[at] = largest(window);
    });
  }

  size_t columns;
  std::vector<Float> values;
};

}  // namespace

void pool(Team& team, Stack in, const float* affine, float slope, Stack out) {
  team.run(in.groups * in.channels, 1, [&](size_t task, size_t) {
    const size_t group = task / in.channels, channel = task % in.channels, columns = out.columns;
    Ring maxima(columns);
    const Float* rows[kWindow] = {maxima[0], maxima[1], maxima[2], maxima[3]};
    for (size_t row = 0; row < in.rows; ++row) {
      maxima.take_maxima(row, row_of(in, group, channel, row), affine + 2 * channel);
      if (row + 1 < kWindow) continue;
      Float* target = row_of(out, group, channel, row + 1 - kWindow);
      for (size_t at = 0; at < columns; ++at) {
        const Float best = largest({rows[0][at], rows[1][at], rows[2][at], rows[3][at]});
        target[at] = larger(best, best * slope);
      }
    }
  });
}

void pool_backward(Team& team, Stack in, const float* affine, float slope, Stack gradient,
                   Stack in_gradient, double* sums) {
  team.run(in.groups * in.channels, 1, [&](size_t task, size_t) {
    const size_t group = task / in.channels, channel = task % in.channels;
    const size_t columns = gradient.columns;
    const float* own = affine + 2 * channel;
    const float scale = own[0];
    Ring maxima(columns), owed(columns);
    for (size_t row = 0; row + 1 < kWindow; ++row) {
      maxima.take_maxima(row, row_of(in, group, channel, row), own);
    }
    double scale_gradient = 0, shift_gradient = 0;
    for (size_t row = 0; row < in.rows; ++row) {
      if (row < gradient.rows) {
        const size_t last = row + kWindow - 1;
        maxima.take_maxima(last, row_of(in, group, channel, last), own);
        const Float* from = row_of(gradient, group, channel, row);
        const Float* rows[] = {maxima[row], maxima[row + 1], maxima[row + 2], maxima[last]};
        Float* debts[] = {owed[row], owed[row + 1], owed[row + 2], owed[last]};
        for (size_t at = 0; at < columns; ++at) {
          prefetch(from + at + columns, 1);
          const Float window[] = {rows[0][at], rows[1][at], rows[2][at], rows[3][at]};
          Float shares[] = {debts[0][at], debts[1][at], debts[2][at], Float{}};
          add_at_largest(window, largest(window) > 0 ? from[at] : from[at] * slope, shares);
          unrolled<kWindow>([&](size_t i) FASTOBS_INLINED { debts[i][at] = shares[i]; });
        }
      }
      // No later window reaches this row, so what its maxima are owed goes back to its pixels.
      const Float *values = row_of(in, group, channel, row), *debts = owed[row];
      Float* target = row_of(in_gradient, group, channel, row);
      Float shares[kWindow] = {}, weighted{}, plain{};
      const auto settle = [&](size_t at) FASTOBS_INLINED {
        weighted += shares[0] * values[at];
        plain += shares[0];
        target[at] = shares[0] * scale;
        unrolled<kWindow - 1>([&](size_t i) FASTOBS_INLINED { shares[i] = shares[i + 1]; });
        shares[kWindow - 1] = Float{};
      };
      for_windows(values, columns, own, [&](size_t at, const auto& window) FASTOBS_INLINED {
        add_at_largest(window, debts[at], shares);
        settle(at);
      });
      unrolled<kWindow - 1>([&](size_t i) FASTOBS_INLINED { settle(columns + i); });
      scale_gradient += sum_lanes<float>(weighted);
      shift_gradient += sum_lanes<float>(plain);
    }
    sums[2 * task] = scale_gradient;
    sums[2 * task + 1] = shift_gradient;
  });
}

}  // namespace fastobs::FASTOBS_ISA
