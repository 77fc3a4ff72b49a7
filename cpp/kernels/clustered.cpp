// A blob has a cusp at its centre and a tail too long to cut, so the blobs are summed on a pyramid
// of grids, each twice as fine as the one above. The top grid gets every blob. A finer one is
// interpolated from the one above, and near each blob it gets what interpolation missed.
#include "kernels/clustered.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/random.hpp"
#include "kernels/refine.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

struct BlobLanes : VectorLanes {
  static FASTOBS_SHARED Float inverse_root(Float x) {
#if defined(__AVX512F__)
    const Float guess = _mm512_maskz_rsqrt14_ps(0xffff, x);
#elif defined(__AVX2__)
    const Float guess = _mm256_rsqrt_ps(x);
#else
    return 1.0f / square_root(x);
#endif
#ifdef __AVX2__
    return guess * (1.5f - (x * guess) * (guess * 0.5f));  // Newton's step
#endif
  }

  // A Chebyshev interpolant, good to 4e-6. Tiny values are 0, so that no sum is a slow denormal.
  static FASTOBS_SHARED Float two_to(Float x) {
    constexpr float kLeast = -40;
    const auto of_fraction = [](Float fraction) FASTOBS_INLINED {
      return polynomial(fraction, 1.00000349f, 0.69297292f, 0.24160436f, 0.051745f, 0.01367031f);
    };
#if defined(__AVX512F__)
    const Float fraction = _mm512_maskz_reduce_ps(0xffff, x, _MM_FROUND_TO_NEG_INF);
    const auto shows = _mm512_cmp_ps_mask(x, Float{} + kLeast, _CMP_GT_OQ);
    return _mm512_maskz_scalef_ps(shows, of_fraction(fraction), x);
#else
    constexpr float kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
    const Float rounded = (x - 0.5f) + kRounder;
    const Word bits = bits_of(of_fraction(x - (rounded - kRounder))) + (bits_of(rounded) << 23);
    return x > kLeast ? from_bits(bits) : Float{};
#endif
  }
};

struct Blob {
  float x, y, across_x, across_y;
};

// The blobs of one square cell share their windows, and so the cost of interpolating.
constexpr int kCell = 8;
constexpr size_t kBatch = 32;  // vectors of points that meet each blob together

class ClusterPainter {
 public:
  ClusterPainter(const ClusterField& field, int rows, int columns, int reach)
      : field_(field), reach_(reach) {
    const size_t window = 3 * size_t(2 * reach + 1) * size_t(2 * reach + 1);
    boxes_.push_back({{0, rows}, {0, columns}});
    while (boxes_.back().size() > window + boxes_.back().halved().with_taps().size()) {
      boxes_.push_back(boxes_.back().halved().with_taps());
    }
    sums_.resize(boxes_.size());
    windows_.resize(boxes_.size());
  }

  void paint(const Draws& draws, size_t image, float* out) {
    const size_t top = boxes_.size() - 1;
    for (size_t level = 0; level <= top; ++level) {
      sums_[level].cover(boxes_[level].halved().doubled());
      sums_[level].clear();
    }
    draw_blobs(draws, image);
    sort_blobs();
    for (size_t first = 0, last = 0; first < sorted_.size(); first = last) {
      while (last < sorted_.size() && keys_[last] >> 32 == keys_[first] >> 32) ++last;
      add_cell(&sorted_[first], sorted_.data() + last);
    }
    for (size_t level = top; level-- > 0;) {
      interpolate(sums_[level + 1], boxes_[level].halved(), halves_,
                  [&](int row, int column, size_t count, const Quad& quad)
                      FASTOBS_INLINED { add_quad(sums_[level], row, column, count, quad); });
    }
    for (int row = 0; row < boxes_[0].rows.end; ++row) {
      out = std::copy_n(sums_[0].at(row, 0), boxes_[0].columns.end, out);
    }
  }

 private:
  void draw_blobs(const Draws& draws, size_t image) {
    blobs_.clear();
    const u32 clusters = field_.count(draws, image);
    for (u32 index = 0; index < clusters; ++index) {
      const Cluster cluster = field_.cluster(draws, image, index);
      for (u32 first = 0; first < cluster.blobs; first += 2 * kWidth) {
        Vector<u32> words[1][4];
        vector_words(draws, image, field_.pair_counter(index, first / 2), words);
        Floats places[4];
        field_.place_pair<VectorLanes>(cluster, words[0], places);
        for (u32 i = 0; i < std::min<u32>(2 * kWidth, cluster.blobs - first); ++i) {
          blobs_.push_back({places[i % 2 * 2][i / 2], places[i % 2 * 2 + 1][i / 2],
                            cluster.across_x, cluster.across_y});
        }
      }
    }
  }

  static int cell_of(float place) { return int(std::floor(place * (1.0f / kCell))); }

  // A radix sort by cell, which keeps each cell's blobs in the order they were drawn.
  void sort_blobs() {
    keys_.resize(blobs_.size());
    spare_keys_.resize(blobs_.size());
    for (size_t i = 0; i < blobs_.size(); ++i) {
      const u64 row = u32(cell_of(blobs_[i].y) + 128) & 0xffff;
      const u64 column = u32(cell_of(blobs_[i].x) + 128) & 0xffff;
      keys_[i] = row << 48 | column << 32 | i;
    }
    for (int shift = 32; shift < 64; shift += 8) {
      size_t starts[257] = {};
      u64 used = 0;
      for (const u64 key : keys_) used |= key >> shift & 0xff;
      if (used == 0) continue;
      for (const u64 key : keys_) ++starts[(key >> shift & 0xff) + 1];
      for (size_t digit = 0; digit < 256; ++digit) starts[digit + 1] += starts[digit];
      for (const u64 key : keys_) spare_keys_[starts[key >> shift & 0xff]++] = key;
      keys_.swap(spare_keys_);
    }
    sorted_.resize(blobs_.size());
    for (size_t i = 0; i < blobs_.size(); ++i) sorted_[i] = blobs_[u32(keys_[i])];
  }

  // The squares of a level that are within reach of a cell, numbered as the level above's points.
  Span near(float place, size_t level) const {
    const int start = cell_of(place) * kCell, shift = int(level) + 1;
    const int half = 1 << level;
    return {((start + half) >> shift) - reach_, ((start + kCell + half) >> shift) + reach_};
  }

  void add_cell(const Blob* first, const Blob* last) {
    const size_t top = boxes_.size() - 1;
    for (size_t level = 0; level < top; ++level) {
      const Box wanted{near(first->y, level), near(first->x, level)};
      windows_[level] = wanted.within(boxes_[level].halved());
      if (level > 0 && windows_[level - 1].size() > 0) {
        windows_[level] = windows_[level].joined(windows_[level - 1].with_taps().halved());
      }
    }
    const Box& whole = boxes_[top];
    evaluate(first, last, whole, float(1 << top), 0, 0, above_);
    for (int row = whole.rows.begin; row < whole.rows.end; ++row) {
      const float* source = above_.at(row, whole.columns.begin);
      float* target = sums_[top].at(row, whole.columns.begin);
      for (int column = 0; column < whole.columns.size(); ++column)
        target[column] += source[column];
    }
    for (size_t level = top; level-- > 0 && windows_[level].size() > 0;) {
      const Box& window = windows_[level];
      const float step = float(1 << level);
      for (int corner = 1; corner < 4; ++corner) {
        evaluate(first, last, window, 2 * step, corner / 2 * step, corner % 2 * step,
                 corners_[corner - 1]);
      }
      below_.cover(window.doubled());
      interpolate(above_, window, halves_,
                  [&](int row, int column, size_t count, const Quad& guess) FASTOBS_INLINED {
                    Quad exact{guess[0]}, missed{};
                    for (int corner = 1; corner < 4; ++corner) {
                      exact[corner] = load<float>(corners_[corner - 1].at(row, column));
                      missed[corner] = exact[corner] - guess[corner];
                    }
                    add_quad(sums_[level], row, column, count, missed);
                    if (level > 0) store_quad(below_, row, column, exact);
                  });
      std::swap(above_, below_);
    }
  }

  // The blobs' sum at step * (row, column) + (down, right) for each point of the box.
  void evaluate(const Blob* first, const Blob* last, const Box& box, float step, float down,
                float right, Grid& grid) const {
    grid.cover_tightly(box);
    const float top = box.rows.begin * step + down, left = box.columns.begin * step + right;
    float* const out = grid.at(box.rows.begin, box.columns.begin);
    if (field_.beta == 0.5f) {
      sum_blobs<true>(first, last, box, step, top, left, out);
    } else {
      sum_blobs<false>(first, last, box, step, top, left, out);
    }
  }

  template <bool Root>
  void sum_blobs(const Blob* first, const Blob* last, const Box& box, float step, float top,
                 float left, float* out) const {
    const ClusterField field = field_;
    const int columns = box.columns.size();
    const float per_row = 1.0f / columns;
    const size_t vectors = divide_up(box.size(), kWidth);
    // Vectors run on from one row to the next, so that narrow windows fill their lanes.
    for (size_t done = 0; done < vectors; done += kBatch) {
      const size_t count = std::min(kBatch, vectors - done), row = done * kWidth / columns;
      Floats x[kBatch], y[kBatch];
      for (size_t i = 0; i < count; ++i) {
        const Floats onward =
            lane_numbers<float>() + float(int((done + i) * kWidth - row * columns));
        const Floats rows_on = __builtin_convertvector(
            __builtin_convertvector((onward + 0.5f) * per_row, Vector<int>), Floats);
        y[i] = (rows_on + float(int(row))) * step + top;
        x[i] = (onward - rows_on * float(columns)) * step + left;
      }
      // Two short loops, as one long chain of dependent instructions would leave the core idle.
      Floats sums[kBatch], depths[kBatch];
      for (size_t i = 0; i < count; ++i) sums[i] = Floats{};
      for (const Blob* next = first; next < last; ++next) {
        const Blob blob = *next;
        for (size_t i = 0; i < count; ++i) {
          depths[i] = field.depth<BlobLanes, Root>(x[i] - blob.x, y[i] - blob.y, blob.across_x,
                                                   blob.across_y);
        }
        for (size_t i = 0; i < count; ++i) sums[i] += field.blob<BlobLanes>(depths[i]);
      }
      for (size_t i = 0; i < count; ++i) store(out + (done + i) * kWidth, sums[i]);
    }
  }

  const ClusterField field_;
  const int reach_;
  std::vector<Box> boxes_, windows_;  // of each level, the finest first
  std::vector<Grid> sums_;
  Grid above_, below_, halves_, corners_[3];  // one cell's own sums
  std::vector<Blob> blobs_, sorted_;
  std::vector<u64> keys_, spare_keys_;  // a blob's cell, then its index
};

}  // namespace

void fill_clustered(Team& team, float* out, size_t count, int rows, int columns, int reach,
                    ClusterField field, Draws draws) {
  const size_t points = size_t(rows) * size_t(columns);
  team.run(count, divide_up(size_t{1} << 16, points + 4096), [&](size_t begin, size_t end) {
    ClusterPainter painter(field, rows, columns, reach);
    for (size_t image = begin; image < end; ++image) {
      painter.paint(draws, image, out + image * points);
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
