#include "kernels/cnn_tiles.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

// Two neighbouring rows of every channel.
struct RowPair {
  const Float *top, *bottom;
  size_t channels, channel_step;
};

// One row of every channel of `out`, from weights (out.channels, in.channels, 2, 2).
// It fetches the next row of `out`, and of `in` unless that is a buffer in cache.
template <bool FetchInput>
void convolve_row(RowPair in, const float* weights, const Stack& out, size_t group, size_t row) {
  const size_t weight_step = 4 * in.channels;
  for_tiles(0, out.columns, [&](size_t at, auto width) FASTOBS_INLINED {
    constexpr size_t kWidth = decltype(width)::value;
    for (size_t first = 0; first < out.channels; first += kChannelTile) {
      Float sums[kChannelTile][kWidth] = {};
      for (size_t channel = 0; channel < in.channels; ++channel) {
        const size_t offset = channel * in.channel_step + at;
        const float* taps = weights + first * weight_step + 4 * channel;
        if (FetchInput && first == 0) {
          prefetch(in.bottom + (in.bottom - in.top) + offset, kWidth * sizeof(Float));
        }
        unrolled<4>([&](size_t tap) FASTOBS_INLINED {
          add_outer(sums, taps + tap, weight_step,
                    (tap < 2 ? in.top : in.bottom) + offset + tap % 2);
        });
      }
      unrolled<kChannelTile>([&](size_t i) FASTOBS_INLINED {
        Float* target = row_of(out, group, first + i, row) + at;
        prefetch(target + out.columns, kWidth * sizeof(Float));
        unrolled<kWidth>([&](size_t v) FASTOBS_INLINED { target[v] = sums[i][v]; });
      });
    }
  });
}

// totals (in.channels, shifted.channels, 2, 2) += one row of `in` times each shift of the pair.
void correlate_row(const Stack& in, size_t group, size_t row, RowPair shifted, Float* totals) {
  const size_t plane = in.rows * in.columns;
  for (size_t first = 0; first < in.channels; first += kTileVectors) {
    const Float* values = row_of(in, group, first, row);
    for (size_t channel = 0; channel < shifted.channels; ++channel) {
      const Float* top = shifted.top + channel * shifted.channel_step;
      const Float* bottom = shifted.bottom + channel * shifted.channel_step;
      Float sums[kTileVectors][4] = {};
      for (size_t at = 0; at < in.columns; ++at) {
        const Float patch[4] = {top[at], top[at + 1], bottom[at], bottom[at + 1]};
        unrolled<kTileVectors>([&](size_t i) FASTOBS_INLINED {
          const Float value = values[i * plane + at];
          unrolled<4>([&](size_t tap) FASTOBS_INLINED { sums[i][tap] += value * patch[tap]; });
        });
      }
      unrolled<kTileVectors * 4>([&](size_t k) FASTOBS_INLINED {
        totals[((first + k / 4) * shifted.channels + channel) * 4 + k % 4] += sums[k / 4][k % 4];
      });
    }
  }
}

// Calls body(task, group, first row, end row) on each band of each group.
template <class Body>
void for_bands(Team& team, const Stack& stack, Body body) {
  const size_t bands = divide_up(stack.rows, kBandRows);
  team.run(stack.groups * bands, 1, [&](size_t task, size_t) {
    const size_t first = task % bands * kBandRows;
    body(task, task / bands, first, std::min(stack.rows, first + kBandRows));
  });
}

}  // namespace

void convolve(Team& team, Stack in, const float* weights, size_t count, Stack out, double* sums) {
  for_bands(team, out, [&](size_t task, size_t group, size_t first, size_t end) {
    const Float live = live_lanes(group, count);
    double* totals = sums + task * out.channels * 2;
    std::fill_n(totals, out.channels * 2, 0.0);
    for (size_t row = first; row < end; ++row) {
      const Float* top = row_of(in, group, 0, row);
      const RowPair pair{top, top + in.columns, in.channels, in.rows * in.columns};
      convolve_row<true>(pair, weights, out, group, row);
      for (size_t channel = 0; channel < out.channels; ++channel) {
        const Float* values = row_of(out, group, channel, row);
        Float sum{}, squares{};
        for (size_t at = 0; at < out.columns; ++at) {
          sum += values[at];
          squares += values[at] * values[at];
        }
        totals[2 * channel] += sum_lanes<float>(sum * live);
        totals[2 * channel + 1] += sum_lanes<float>(squares * live);
      }
    }
  });
}

void convolve_backward(Team& team, Stack in, const float* flipped, size_t count, Stack out,
                       Stack gradient, const float* sums_gradient, double* sums) {
  const size_t step = out.columns + 2, weight_count = 4 * in.channels * out.channels;
  for_bands(team, in, [&](size_t task, size_t group, size_t first, size_t end) {
    const Float live = live_lanes(group, count);
    // Two rows of the output's whole gradient, with a border of zeros.
    std::vector<Float> padded(2 * out.channels * step), totals(weight_count);
    const auto whole_gradient = [&](size_t row) {
      Float* rows = padded.data() + row % 2 * out.channels * step;
      if (row == out.rows) std::fill_n(rows, out.channels * step, Float{});
      for (size_t channel = 0; row < out.rows && channel < out.channels; ++channel) {
        const Float constant = live * sums_gradient[2 * channel];
        const Float factor = live * (2 * sums_gradient[2 * channel + 1]);
        const Float* values = row_of(out, group, channel, row);
        const Float* direct = row_of(gradient, group, channel, row);
        for (size_t at = 0; at < out.columns; ++at) {
          rows[channel * step + 1 + at] = direct[at] + constant + factor * values[at];
        }
      }
      return rows;
    };
    const Float* top = first ? whole_gradient(first - 1) : padded.data() + out.channels * step;
    for (size_t row = first; row < end; ++row) {
      const RowPair pair{top, whole_gradient(row), out.channels, step};
      correlate_row(in, group, row, pair, totals.data());
      convolve_row<false>(pair, flipped, in, group, row);
      top = pair.bottom;
    }
    for (size_t i = 0; i < weight_count; ++i) {
      sums[task * weight_count + i] = sum_lanes<float>(totals[i]);
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
