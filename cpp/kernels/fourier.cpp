// A vector holds neighbouring columns, so a transform down the columns needs no shuffles. A 64 x 64
// image stays in the first cache from the first load to the last store.
#include "kernels/fourier.hpp"

#include <cmath>
#include <utility>
#include <vector>

#include "kernels/random.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

using Floats = Vector<float>;
constexpr size_t kWidth = kLanes<float>;

// Lane i of the result is lane Pick::of(i) of a and b laid end to end.
template <class Pick, size_t... Lane>
FASTOBS_SHARED Floats shuffle(Floats a, Floats b, std::index_sequence<Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::of(Lane)...);
#else
  return __builtin_shuffle(a, b, Vector<int>{Pick::of(Lane)...});
#endif
}

template <class Pick>
FASTOBS_SHARED Floats shuffle(Floats a, Floats b) {
  return shuffle<Pick>(a, b, std::make_index_sequence<kWidth>{});
}

template <int Half>
struct Interleave {
  static constexpr int of(size_t lane) { return lane % 2 * kWidth + Half * kWidth / 2 + lane / 2; }
};

struct Backwards {  // from the first lane of b, down through a
  static constexpr int of(size_t lane) { return kWidth - lane; }
};

FASTOBS_SHARED void transpose(Floats (&tile)[kWidth]) {
#pragma GCC unroll 4
  for (size_t round = 1; round < kWidth; round *= 2) {
    Floats mixed[kWidth];
#pragma GCC unroll 8
    for (size_t i = 0; i < kWidth / 2; ++i) {
      mixed[2 * i] = shuffle<Interleave<0>>(tile[i], tile[i + kWidth / 2]);
      mixed[2 * i + 1] = shuffle<Interleave<1>>(tile[i], tile[i + kWidth / 2]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kWidth; ++i) tile[i] = mixed[i];
  }
}

// Bracewell's radix-2 transform along one axis, not normalized.
class Axis {
 public:
  explicit Axis(size_t size) : size(size), reversed(size), cosines_(size / 4), sines_(size / 4) {
    for (size_t i = 1; i < size; ++i) reversed[i] = reversed[i / 2] / 2 + i % 2 * (size / 2);
    for (size_t i = 0; i < size / 4; ++i) {
      cosines_[i] = std::cos(2 * M_PI * i / size);
      sines_[i] = std::sin(2 * M_PI * i / size);
    }
  }

  // In place, on values whose indices are bit-reversed.
  void transform(Floats* values) const {
    const size_t size = this->size;
    for (Floats* v = values; v < values + size; v += 8) {
      Floats x[8] = {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]};
#pragma GCC unroll 4
      for (size_t i = 0; i < 8; i += 2) add_and_subtract(x[i], x[i + 1], x[i + 1]);
#pragma GCC unroll 4
      for (size_t i : {0, 1, 4, 5}) add_and_subtract(x[i], x[i + 2], x[i + 2]);
      add_and_subtract(x[0], x[4], x[4]);
      add_and_subtract(x[2], x[6], x[6]);
      turn(x, 4, 1, float(M_SQRT1_2), float(M_SQRT1_2));
#pragma GCC unroll 8
      for (size_t i = 0; i < 8; ++i) v[i] = x[i];
    }
    for (size_t half = 8, step = size / 16; half < size; half *= 2, step /= 2) {
      for (Floats* v = values; v < values + size; v += 2 * half) {
        add_and_subtract(v[0], v[half], v[half]);
        add_and_subtract(v[half / 2], v[3 * half / 2], v[3 * half / 2]);
        for (size_t k = 1; k < half / 2; ++k) {
          turn(v, half, k, cosines_[k * step], sines_[k * step]);
        }
      }
    }
  }

  const size_t size;
  std::vector<u32> reversed;

 private:
  static FASTOBS_SHARED void add_and_subtract(Floats& sum, Floats& difference, Floats term) {
    const Floats first = sum;
    sum = first + term;
    difference = first - term;
  }

  static FASTOBS_SHARED void turn(Floats* v, size_t half, size_t k, float cosine, float sine) {
    const Floats a = v[half + k], b = v[2 * half - k];
    add_and_subtract(v[k], v[half + k], cosine * a + sine * b);
    add_and_subtract(v[half - k], v[2 * half - k], sine * a - cosine * b);
  }

  std::vector<float> cosines_, sines_;
};

// Images are held as strips, each one vector wide.
class Transform {
 public:
  explicit Transform(FourierSides sides)
      : pixels(sides.rows * sides.columns),
        down_(sides.rows),
        across_(sides.columns),
        column_bits_(__builtin_ctzll(sides.columns)),
        upright_(pixels / kWidth),
        turned_(pixels / kWidth) {}

  // Takes the pixels from the flat index `at`.
  FASTOBS_SHARED void set(size_t at, Floats values) {
    const size_t row = at >> column_bits_, strip = (at & (across_.size - 1)) / kWidth;
    upright_[strip * down_.size + down_.reversed[row]] = values;
  }

  FASTOBS_SHARED void set(const float* image) {
    for (size_t at = 0; at < pixels; at += kWidth) set(at, load<float>(image + at));
  }

  // Calls emit(flat frequency, coefficients) on every vector of the transform, in order.
  template <class Emit>
  FASTOBS_SHARED void run(Emit emit) {
    const size_t rows = down_.size, strips = across_.size / kWidth;
    pass<true>(down_, upright_.data(), across_, turned_.data());
    pass<false>(across_, turned_.data(), down_, upright_.data());
    // cas(u + v) is half of cas u·cas v + cas(-u)·cas v + cas u·cas(-v) - cas(-u)·cas(-v).
    const float scale = 0.5f / std::sqrt(float(pixels));
    for (size_t row = 0, at = 0; row < rows; ++row) {
      const Floats *own = &upright_[row], *opposite = &upright_[(rows - row) & (rows - 1)];
      Floats above = own[0] - opposite[0];
      for (size_t strip = 0; strip < strips; ++strip, at += kWidth) {
        const size_t mirror = (strips - 1 - strip) * rows;
        const Floats below = own[mirror] - opposite[mirror];
        const Floats even = own[strip * rows] + opposite[strip * rows];
        emit(at, (even + shuffle<Backwards>(below, above)) * scale);
        above = below;
      }
    }
  }

  const size_t pixels;

 private:
  // Transforms each strip, and transposes it.
  template <bool Reversing>
  static void pass(const Axis& axis, Floats* from, const Axis& other, Floats* to) {
    const size_t length = axis.size, width = other.size;
    for (size_t column = 0; column < width; column += kWidth, from += length) {
      axis.transform(from);
      for (size_t row = 0; row < length; row += kWidth) {
        Floats tile[kWidth], *const strip = to + row / kWidth * width;
#pragma GCC unroll 16
        for (size_t i = 0; i < kWidth; ++i) tile[i] = from[row + i];
        transpose(tile);
#pragma GCC unroll 16
        for (size_t i = 0; i < kWidth; ++i) {
          strip[Reversing ? other.reversed[column + i] : column + i] = tile[i];
        }
      }
    }
  }

  const Axis down_, across_;
  const size_t column_bits_;
  std::vector<Floats> upright_, turned_;
};

template <class Body>
void for_images(Team& team, size_t count, FourierSides sides, Body body) {
  const size_t grain = divide_up(size_t{1} << 19, sides.rows * sides.columns);
  team.run(count, grain, [&](size_t begin, size_t end) {
    Transform transform(sides);
    for (size_t image = begin; image < end; ++image) body(transform, image);
  });
}

}  // namespace

void hartley_pick(Team& team, BlockOf<float> block, FourierSides sides, const u32* frequencies,
                  size_t k, float* out) {
  for_images(team, block.count, sides, [&](Transform& transform, size_t image) {
    thread_local std::vector<float> room;
    room.resize(transform.pixels);
    float* const all = room.data();
    transform.set(block.image(image));
    transform.run([=](size_t at, Floats values) FASTOBS_INLINED { store(all + at, values); });
    for (size_t i = 0; i < k; ++i) out[image * k + i] = all[frequencies[i]];
  });
}

void hartley_quadratic(Team& team, BlockOf<float> block, FourierSides sides, const float* form,
                       double* out) {
  const float *square = form + block.pixels, *linear = square + block.pixels;
  for_images(team, block.count, sides, [&](Transform& transform, size_t image) {
    Floats part{};
    double total = 0;
    transform.set(block.image(image));
    transform.run([&](size_t at, Floats values) FASTOBS_INLINED {
      const Floats x = values - load<float>(form + at);
      part += (load<float>(square + at) * x + load<float>(linear + at)) * x;
      // Short runs in float32 keep the sum's error from growing with the image.
      if ((at + kWidth) % 256 == 0) total += sum_lanes<float>(std::exchange(part, Floats{}));
    });
    out[image] = total;
  });
}

void fill_texture(Team& team, float* out, size_t count, FourierSides sides, const float* gains,
                  Draws draws) {
  for_images(team, count, sides, [&](Transform& transform, size_t image) {
    for_normals(draws, image, transform.pixels,
                [&](size_t at, size_t, Floats normals)
                    FASTOBS_INLINED { transform.set(at, normals * load<float>(gains + at)); });
    float* const target = out + image * transform.pixels;
    transform.run([=](size_t at, Floats values) FASTOBS_INLINED { store(target + at, values); });
  });
}

}  // namespace fastobs::FASTOBS_ISA
