// A block of images in the number type that the user stored them in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <variant>

namespace fastobs {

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

  BlockOf part(std::size_t begin, std::size_t end) const {
    return {image(begin), end - begin, pixels, stride};
  }
};

using Block = std::variant<BlockOf<float>, BlockOf<double>, BlockOf<std::int16_t>,
                           BlockOf<std::uint16_t>, BlockOf<std::uint8_t>>;

}  // namespace fastobs
