// Rectangles of values, and their interpolation to a grid twice as fine.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kernels/simd.hpp"

namespace fastobs::FASTOBS_ISA {

using Floats = Vector<float>;
constexpr size_t kWidth = kLanes<float>;

// The value midway between points i and i + 1 comes from points i - 2 to i + 3.
constexpr int kTapsBefore = 2, kTapsAfter = 3;

struct Span {
  int begin, end;

  int size() const { return std::max(0, end - begin); }
  Span halved() const { return {begin >> 1, (end + 1) >> 1}; }
  Span doubled() const { return {2 * begin, 2 * end}; }
  Span with_taps() const { return {begin - kTapsBefore, end + kTapsAfter}; }
  Span within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  Span joined(Span other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }
};

struct Box {
  Span rows, columns;

  size_t size() const { return size_t(rows.size()) * size_t(columns.size()); }
  Box halved() const { return {rows.halved(), columns.halved()}; }
  Box doubled() const { return {rows.doubled(), columns.doubled()}; }
  Box with_taps() const { return {rows.with_taps(), columns.with_taps()}; }
  Box within(Box other) const { return {rows.within(other.rows), columns.within(other.columns)}; }
  Box joined(Box other) const { return {rows.joined(other.rows), columns.joined(other.columns)}; }
};

// Values on a box. A vector may be read from any of its points.
class Grid {
 public:
  // With room to write two vectors from any point.
  void cover(const Box& box) { lay_out(box, box.columns.size() + 2 * kWidth); }
  void cover_tightly(const Box& box) { lay_out(box, box.columns.size()); }
  void clear() { std::fill(values_.begin(), values_.end(), 0.0f); }
  size_t stride() const { return stride_; }

  float* at(int row, int column) {
    return values_.data() + size_t(row - top_) * stride_ + size_t(column - left_);
  }

 private:
  void lay_out(const Box& box, size_t stride) {
    top_ = box.rows.begin, left_ = box.columns.begin, stride_ = stride;
    const size_t size = size_t(box.rows.size()) * stride + kWidth;
    if (values_.size() < size) values_.resize(size);
  }

  std::vector<float> values_;
  int top_ = 0, left_ = 0;
  size_t stride_ = 0;
};

// For neighbouring coarse points (i, j), the fine points (2i, 2j), (2i, 2j + 1), (2i + 1, 2j) and
// (2i + 1, 2j + 1).
using Quad = std::array<Floats, 4>;

// Lagrange's quintic, midway between `point` and the one a step on.
FASTOBS_SHARED Floats midway(const float* point, std::ptrdiff_t step) {
  const auto pair = [=](int before) FASTOBS_INLINED {
    return load<float>(point - before * step) + load<float>(point + (before + 1) * step);
  };
  return pair(0) * (150.0f / 256) + pair(1) * (-25.0f / 256) + pair(2) * (3.0f / 256);
}

// Calls body(row, column, count, quad) on each vector of `box`, whose taps `coarse` must cover.
template <class Body>
FASTOBS_SHARED void interpolate(Grid& coarse, const Box& box, Grid& halves, Body body) {
  const Span rows = box.rows.with_taps();
  halves.cover_tightly({rows, {0, int(kWidth)}});
  for (int column = box.columns.begin; column < box.columns.end; column += kWidth) {
    const size_t count = std::min(kWidth, size_t(box.columns.end - column));
    for (int row = rows.begin; row < rows.end; ++row) {
      store(halves.at(row, 0), midway(coarse.at(row, column), 1));
    }
    for (int row = box.rows.begin; row < box.rows.end; ++row) {
      const float *point = coarse.at(row, column), *half = halves.at(row, 0);
      body(row, column, count,
           Quad{load<float>(point), load<float>(half), midway(point, coarse.stride()),
                midway(half, kWidth)});
    }
  }
}

// Half `Which` of even[0], odd[0], even[1], odd[1], ...
template <size_t Which, size_t... Lane>
FASTOBS_SHARED Floats interleaved(Floats even, Floats odd, std::index_sequence<Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(even, odd, Lane % 2 * kWidth + (Which * kWidth + Lane) / 2 ...);
#else
  return __builtin_shuffle(even, odd,
                           Vector<u32>{Lane % 2 * kWidth + (Which * kWidth + Lane) / 2 ...});
#endif
}

template <size_t Which>
FASTOBS_SHARED Floats interleaved(Floats even, Floats odd) {
  return interleaved<Which>(even, odd, std::make_index_sequence<kWidth>());
}

FASTOBS_SHARED void store_quad(Grid& fine, int row, int column, const Quad& quad) {
  for (int down = 0; down < 2; ++down) {
    float* const target = fine.at(2 * row + down, 2 * column);
    store(target, interleaved<0>(quad[2 * down], quad[2 * down + 1]));
    store(target + kWidth, interleaved<1>(quad[2 * down], quad[2 * down + 1]));
  }
}

// Adds the first `count` lanes.
FASTOBS_SHARED void add_quad(Grid& fine, int row, int column, size_t count, const Quad& quad) {
  const auto kept = lane_numbers<float>() < float(count);
  for (int down = 0; down < 2; ++down) {
    const Floats even = kept ? quad[2 * down] : Floats{},
                 odd = kept ? quad[2 * down + 1] : Floats{};
    float* const target = fine.at(2 * row + down, 2 * column);
    store(target, load<float>(target) + interleaved<0>(even, odd));
    store(target + kWidth, load<float>(target + kWidth) + interleaved<1>(even, odd));
  }
}

}  // namespace fastobs::FASTOBS_ISA
