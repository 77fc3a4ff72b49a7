#include "kernels/fourier.hpp"

#include "bindings/common.hpp"

namespace fastobs {
namespace {

using ShapeKey = std::pair<size_t, size_t>;

FourierSides as_sides(ShapeKey shape, size_t pixels) {
  const auto fits = [](size_t side) { return side >= 16 && (side & (side - 1)) == 0; };
  if (!fits(shape.first) || !fits(shape.second) || shape.first * shape.second != pixels) {
    throw py::value_error("expected images whose sides are powers of two, from 16");
  }
  return {shape.first, shape.second};
}

}  // namespace

void bind_fourier(py::module_ module) {
  module.def("hartley_pick", [](py::array images, ShapeKey shape, py::array frequencies,
                                py::array out, size_t threads) {
    const auto block = std::get<BlockOf<float>>(as_block(images));
    const size_t k = frequencies.size();
    const u32* picked = input<u32>(frequencies, {k});
    if (std::any_of(picked, picked + k, [&](u32 index) { return index >= block.pixels; })) {
      throw py::index_error("a frequency lies outside the image");
    }
    run_kernel(FASTOBS_DISPATCH(hartley_pick), threads, block, as_sides(shape, block.pixels),
               picked, k, output<float>(out, {block.count, k}));
  });

  module.def("hartley_quadratic", [](py::array images, ShapeKey shape, py::array form,
                                     py::array out, size_t threads) {
    const auto block = std::get<BlockOf<float>>(as_block(images));
    run_kernel(FASTOBS_DISPATCH(hartley_quadratic), threads, block, as_sides(shape, block.pixels),
               input<float>(form, {3, block.pixels}), output<double>(out, {block.count}));
  });

  module.def("fill_texture", [](py::array out, ShapeKey shape, py::array gains, DrawsKey draws,
                                size_t threads) {
    const size_t count = out.shape(0), pixels = out.shape(1);
    run_kernel(FASTOBS_DISPATCH(fill_texture), threads, output<float>(out, {count, pixels}), count,
               as_sides(shape, pixels), input<float>(gains, {pixels}), as_draws(draws));
  });
}

}  // namespace fastobs
