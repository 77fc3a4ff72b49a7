#include "kernels/chain.hpp"

#include <array>

#include "bindings/common.hpp"

namespace fastobs {

void bind_chain(py::module_ module) {
  module.def("run_chains", [](std::array<py::array, 2> profiles, float mean_count, float stride,
                              py::array powers, py::array signals, py::array images,
                              py::array offsets, py::array keys, std::array<size_t, 3> lengths,
                              u64 seed, py::array out, size_t threads) {
    const size_t rows = profiles[0].shape(1), columns = profiles[1].shape(1);
    const u32 down = profiles[0].shape(0), across = profiles[1].shape(0);
    const size_t levels = powers.size(), shapes = signals.shape(0);
    const size_t count = out.shape(0), chains = out.shape(1);
    if (rows % ChainModel::kRowMultiple || columns % ChainModel::kColumnMultiple ||
        !(rows && columns && down && across && levels)) {
      throw py::value_error("expected padded profiles and at least one level");
    }
    const ChainModel model{
        {rows, columns},
        {down, across},
        {input<float>(profiles[0], {down, rows}), input<float>(profiles[1], {across, columns})},
        mean_count,
        stride,
        input<float>(powers, {levels}),
        levels,
        input<float>(signals, {shapes, rows, columns}),
        shapes};
    const ChainJob job{input<float>(images, {count, rows, columns}),
                       input<double>(offsets, {count, shapes}),
                       input<u64>(keys, {count}),
                       count,
                       chains,
                       lengths[0],
                       lengths[1],
                       lengths[2],
                       seed};
    run_kernel(FASTOBS_DISPATCH(run_chains), threads, model, job,
               output<double>(out, {count, chains, 2, 3}));
  });
}

}  // namespace fastobs
