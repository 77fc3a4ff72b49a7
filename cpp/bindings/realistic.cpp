#include <array>

#include "bindings/common.hpp"
#include "kernels/clustered.hpp"
#include "kernels/poisson.hpp"

namespace fastobs {

void bind_realistic(py::module_ module) {
  module.def("fill_clustered", [](py::array out, int reach, py::array clusters, py::array blobs,
                                  std::array<float, 8> sizes, DrawsKey draws, size_t threads) {
    const size_t count = out.shape(0), rows = out.shape(1), columns = out.shape(2);
    if (reach < 1 || rows * columns == 0) throw py::value_error("expected a reach and some points");
    const auto [left, top, width, height, spread, steepness, stretch, beta] = sizes;
    const ClusterField field{as_count_table(clusters),
                             as_count_table(blobs),
                             left,
                             top,
                             width,
                             height,
                             spread,
                             steepness,
                             stretch,
                             beta};
    run_kernel(FASTOBS_DISPATCH(fill_clustered), threads,
               output<float>(out, {count, rows, columns}), count, int(rows), int(columns), reach,
               field, as_draws(draws));
  });

  module.def("count_photons", [](py::array images, float dose, DrawsKey draws, size_t threads) {
    const size_t count = images.shape(0), pixels = images.shape(1);
    if (pixels == 0) throw py::value_error("expected images of at least one pixel");
    run_kernel(FASTOBS_DISPATCH(count_photons), threads, output<float>(images, {count, pixels}),
               count, pixels, dose, as_draws(draws));
  });
}

}  // namespace fastobs
