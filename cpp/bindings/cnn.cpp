#include "kernels/cnn.hpp"

#include <cstdint>

#include "bindings/common.hpp"

namespace fastobs {
namespace {

size_t lanes() { return FASTOBS_DISPATCH(stack_lanes)(); }

void require(bool holds, const char* expected) {
  if (!holds) throw py::value_error(std::string("expected ") + expected);
}

float* aligned(py::array& array, std::initializer_list<size_t> sides) {
  float* data = output<float>(array, sides);
  require(reinterpret_cast<std::uintptr_t>(data) % 64 == 0, "an array aligned to 64 bytes");
  return data;
}

Stack as_stack(py::array& array, size_t groups, size_t channels, size_t rows, size_t columns) {
  require(array.size() > 0, "a stack that is not empty");
  return {aligned(array, {groups, channels, rows, columns, lanes()}), groups, channels, rows,
          columns};
}

Stack as_stack(py::array& array) {
  return as_stack(array, array.shape(0), array.shape(1), array.shape(2), array.shape(3));
}

// A layer's output: `margin` fewer rows and columns than its input.
Stack output_stack(py::array& array, const Stack& in, size_t channels, size_t margin) {
  require(channels % kChannelTile == 0, "channels in whole tiles");
  return as_stack(array, in.groups, channels, in.rows - margin, in.columns - margin);
}

// The input of a convolution or of the dense layer, holding `count` images.
Stack input_stack(py::array& array, size_t count) {
  const Stack stack = as_stack(array);
  require(stack.channels % kChannelTile == 0, "channels in whole tiles");
  require(stack.groups == divide_up(count, lanes()), "a count that ends in the last group");
  return stack;
}

FirstBlock as_first_block(py::array filters, float slope, float dropout, py::array keys,
                          const Stack& out) {
  require(dropout >= 0 && dropout < 1, "a dropout from 0 to below 1");
  return {input<float>(filters, {out.channels, 5}), slope, dropout,
          input<u32>(keys, {out.groups, lanes()})};
}

}  // namespace

void bind_cnn(py::module_ module) {
  module.def("lanes", lanes);
  module.attr("BAND_ROWS") = kBandRows;
  module.attr("DENSE_RANGE") = kDenseRange;

  module.def("patch_moments", [](py::array images, py::array sums, size_t threads) {
    const Stack in = as_stack(images);
    run_kernel(FASTOBS_DISPATCH(patch_moments), threads, in,
               output<double>(sums, {in.groups, 5, 4}));
  });

  module.def("first_forward", [](py::array images, py::array filters, float slope, float dropout,
                                 py::array keys, py::array result, size_t threads) {
    const Stack in = as_stack(images), out = output_stack(result, in, filters.shape(0), 2);
    run_kernel(FASTOBS_DISPATCH(first_forward), threads, in,
               as_first_block(filters, slope, dropout, keys, out), out);
  });

  module.def(
      "first_backward", [](py::array images, py::array filters, float slope, float dropout,
                           py::array keys, py::array gradient, py::array sums, size_t threads) {
        const Stack in = as_stack(images), out = output_stack(gradient, in, filters.shape(0), 2);
        run_kernel(FASTOBS_DISPATCH(first_backward), threads, in,
                   as_first_block(filters, slope, dropout, keys, out), out,
                   output<double>(sums, {out.groups, out.channels, 5}));
      });

  module.def("convolve", [](py::array values, py::array weights, size_t count, py::array result,
                            py::array sums, size_t threads) {
    const Stack in = input_stack(values, count),
                out = output_stack(result, in, weights.shape(0), 1);
    run_kernel(FASTOBS_DISPATCH(convolve), threads, in,
               input<float>(weights, {out.channels, in.channels, 2, 2}), count, out,
               output<double>(sums, {out.groups, divide_up(out.rows, kBandRows), out.channels, 2}));
  });

  module.def("convolve_backward",
             [](py::array values, py::array flipped, size_t count, py::array result,
                py::array gradient, py::array sums_gradient, py::array sums, size_t threads) {
               const Stack in = input_stack(values, count),
                           out = output_stack(result, in, flipped.shape(1), 1);
               run_kernel(FASTOBS_DISPATCH(convolve_backward), threads, in,
                          input<float>(flipped, {in.channels, out.channels, 2, 2}), count, out,
                          output_stack(gradient, in, out.channels, 1),
                          input<float>(sums_gradient, {out.channels, 2}),
                          output<double>(sums, {in.groups, divide_up(in.rows, kBandRows),
                                                in.channels, out.channels, 2, 2}));
             });

  module.def("pool", [](py::array values, py::array affine, float slope, py::array result,
                        size_t threads) {
    const Stack in = as_stack(values);
    run_kernel(FASTOBS_DISPATCH(pool), threads, in, input<float>(affine, {in.channels, 2}), slope,
               output_stack(result, in, in.channels, 3));
  });

  module.def("pool_backward", [](py::array values, py::array affine, float slope,
                                 py::array gradient, py::array in_gradient, py::array sums,
                                 size_t threads) {
    const Stack in = as_stack(values);
    run_kernel(FASTOBS_DISPATCH(pool_backward), threads, in, input<float>(affine, {in.channels, 2}),
               slope, output_stack(gradient, in, in.channels, 3),
               output_stack(in_gradient, in, in.channels, 0),
               output<double>(sums, {in.groups, in.channels, 2}));
  });

  module.def("dense", [](py::array values, py::array weights, size_t count, py::array sums,
                         size_t threads) {
    const Stack in = input_stack(values, count);
    run_kernel(
        FASTOBS_DISPATCH(dense), threads, in, aligned(weights, {in.features(), kHiddenUnits}),
        count,
        aligned(sums, {divide_up(in.features(), kDenseRange), in.groups * lanes(), kHiddenUnits}));
  });

  module.def("dense_backward",
             [](py::array values, py::array weights, py::array by_image, py::array by_unit,
                py::array mean, py::array square, std::array<float, 5> adam, size_t threads) {
               const size_t count = by_image.shape(0);
               const Stack in = input_stack(values, count);
               const auto per_weight = [&](py::array& array) {
                 return aligned(array, {in.features(), kHiddenUnits});
               };
               run_kernel(FASTOBS_DISPATCH(dense_backward), threads, in, per_weight(weights), count,
                          aligned(by_image, {count, kHiddenUnits}),
                          as_stack(by_unit, in.groups, kHiddenUnits, 1, 1),
                          AdamStep{per_weight(mean), per_weight(square), adam[0], adam[1], adam[2],
                                   adam[3], adam[4]});
             });
}

}  // namespace fastobs
