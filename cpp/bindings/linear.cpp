#include "kernels/linear.hpp"

#include "bindings/common.hpp"

namespace fastobs {

void bind_linear(py::module_ module) {
  module.def("summarize", [](py::array images, py::array keys, py::array sums,
                             py::array fingerprints, size_t threads) {
    const size_t count = images.shape(0), pixels = images.shape(1);
    run_kernel(FASTOBS_DISPATCH(summarize), threads, as_block(images),
               input<u32>(keys, {round_up(pixels, 2)}), output<double>(sums, {pixels}),
               output<u64>(fingerprints, {count}));
  });

  module.def(
      "project", [](py::array images, py::array channels, py::array outputs, size_t threads) {
        const size_t count = images.shape(0), pixels = images.shape(1), k = channels.shape(0);
        run_kernel(FASTOBS_DISPATCH(project), threads, as_block(images),
                   input<double>(channels, {k, pixels}), k, output<double>(outputs, {count, k}));
      });

  module.def("scatter_product", [](py::array images, py::array centre, py::array vectors,
                                   py::array products, size_t threads) {
    const size_t pixels = images.shape(1), k = vectors.shape(0) == 1 ? 1 : 2;
    run_kernel(FASTOBS_DISPATCH(scatter_product), threads, as_block(images),
               input<double>(centre, {pixels}), input<double>(vectors, {k, pixels}), k,
               output<double>(products, {k, pixels}));
  });

  module.def("add_scatter",
             [](py::array images, py::array centre, py::array total, size_t threads) {
               const size_t pixels = images.shape(1);
               run_kernel(FASTOBS_DISPATCH(add_scatter), threads, as_block(images),
                          input<double>(centre, {pixels}), output<double>(total, {pixels, pixels}));
             });

  module.def("mirror", [](py::array matrix, double scale, size_t threads) {
    const size_t size = std::max<size_t>(1, matrix.shape(0));
    run_kernel(FASTOBS_DISPATCH(mirror), threads, output<double>(matrix, {size, size}), size,
               scale);
  });
}

}  // namespace fastobs
