#include "kernels/synthesis.hpp"

#include <optional>

#include "bindings/common.hpp"

namespace fastobs {
namespace {

// (signals and choices or None, noise draws, noise sd), as in fastobs.compute.Finish.key
using FinishKey = std::tuple<std::optional<std::pair<py::array, py::array>>, DrawsKey, float>;

Finish as_finish(const FinishKey& key, size_t count, size_t pixels) {
  const auto& [table, noise, noise_sd] = key;
  if (pixels == 0) throw py::value_error("expected images of at least one pixel");
  if (!table) return {nullptr, nullptr, as_draws(noise), noise_sd};
  const size_t rows = table->first.shape(0);
  const int* choices = input<int>(table->second, {count});
  if (std::any_of(choices, choices + count, [=](int row) { return size_t(row) >= rows; })) {
    throw py::index_error("a choice lies outside the table of signals");
  }
  return {input<float>(table->first, {rows, pixels}), choices, as_draws(noise), noise_sd};
}

}  // namespace

void bind_synthesis(py::module_ module) {
  module.def("fill_words", [](py::array out, DrawsKey draws, size_t threads) {
    const size_t count = out.shape(0), words = out.shape(1);
    run_kernel(FASTOBS_DISPATCH(fill_words), threads, output<u32>(out, {count, words}), count,
               words, as_draws(draws));
  });

  module.def("finish_images", [](py::array out, bool keep, FinishKey finish, size_t threads) {
    const size_t count = out.shape(0), pixels = out.shape(1);
    run_kernel(FASTOBS_DISPATCH(finish_images), threads, output<float>(out, {count, pixels}), count,
               pixels, keep, as_finish(finish, count, pixels));
  });

  module.def(
      "fill_lumpy", [](py::array out, std::vector<u32> shape, py::array thresholds, float amplitude,
                       float steepness, DrawsKey draws, FinishKey finish, size_t threads) {
        const u32 axes = shape.size();
        if (axes != 2 && axes != 3) throw py::value_error("expected a shape with 2 or 3 axes");
        const LumpField field{as_count_table(thresholds),
                              {shape[axes - 1], shape[axes - 2], axes == 3 ? shape[0] : 1},
                              axes,
                              amplitude,
                              steepness};
        const size_t count = out.shape(0);
        const size_t pixels = size_t{field.sides[0]} * field.sides[1] * field.sides[2];
        run_kernel(FASTOBS_DISPATCH(fill_lumpy), threads, output<float>(out, {count, pixels}),
                   count, field, as_draws(draws), as_finish(finish, count, pixels));
      });
}

}  // namespace fastobs
