// A block of images in the number type that the user stored them in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <variant>

namespace fastobs {

constexpr std::size_t kTileImages = 4;

// Asks for what a stream will reach shortly. A prefetch past an array's end is harmless.
inline void read_ahead(const void* place) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) + 1024));
}

template <class Pixel>
struct BlockOf {
  // Only float64 pixels have more digits than float32 arithmetic keeps.
  using Real = std::conditional_t<std::is_same_v<Pixel, double>, double, float>;

  const Pixel* data;
  std::size_t count, pixels;
  std::ptrdiff_t stride;  // between images, in pixels

  // Past the end it repeats the last image, so that a partial tile needs no code of its own.
  const Pixel* image(std::size_t index) const {
    return data + std::ptrdiff_t(std::min(index, count - 1)) * stride;
  }

  // Kernels read tiles of kTileImages images. Tile t takes image t of each quarter of the block,
  // since four long streams come from memory faster than many short ones.
  std::size_t tiles() const { return (count + kTileImages - 1) / kTileImages; }
  std::size_t index(std::size_t tile, std::size_t place) const { return place * tiles() + tile; }

  BlockOf part(std::size_t begin, std::size_t end) const {
    return {image(begin), end - begin, pixels, stride};
  }
};

using Block = std::variant<BlockOf<float>, BlockOf<double>, BlockOf<std::int16_t>,
                           BlockOf<std::uint16_t>, BlockOf<std::uint8_t>>;

}  // namespace fastobs
