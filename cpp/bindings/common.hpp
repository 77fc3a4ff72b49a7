// A binding makes views of NumPy arrays, drops the GIL and calls a kernel. It never copies.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <initializer_list>
#include <string>
#include <tuple>

#include "kernels/block.hpp"
#include "runtime/team.hpp"
#include "shared/philox.hpp"

namespace fastobs {

namespace py = pybind11;
using std::size_t;

// (seed, first, label, stream), as in fastobs.compute.Draws.key
using DrawsKey = std::tuple<u64, u64, u32, u32>;

inline Draws as_draws(const DrawsKey& key) {
  return {std::get<0>(key), std::get<1>(key), std::get<2>(key), std::get<3>(key)};
}

// Checks that an array is contiguous, of type T, and has these sides.
template <class T>
const T* input(const py::array& array, std::initializer_list<size_t> sides) {
  bool fits = py::isinstance<py::array_t<T, py::array::c_style>>(array) &&
              size_t(array.ndim()) == sides.size();
  for (size_t axis = 0; fits && axis < sides.size(); ++axis) {
    fits = size_t(array.shape(axis)) == sides.begin()[axis];
  }
  if (!fits) {
    throw py::value_error(py::str("expected a contiguous {} array of shape {}, got {} {}")
                              .format(py::dtype::of<T>(), std::vector<size_t>(sides), array.dtype(),
                                      array.attr("shape")));
  }
  return static_cast<const T*>(array.data());
}

template <class T>
T* output(py::array& array, std::initializer_list<size_t> sides) {
  input<T>(array, sides);
  return static_cast<T*>(array.mutable_data());
}

inline CountTable as_count_table(const py::array& thresholds) {
  return {input<u32>(thresholds, {size_t(thresholds.size())}), u32(thresholds.size())};
}

// A non-empty 2-D array whose rows are contiguous, in one of Block's types.
template <size_t Index = 0>
Block as_block(const py::array& array) {
  if constexpr (Index == std::variant_size_v<Block>) {
    throw py::value_error(py::str("expected a block of images, one a row, got {} {}")
                              .format(array.dtype(), array.attr("shape")));
  } else {
    using Typed = std::variant_alternative_t<Index, Block>;
    using Pixel = std::remove_const_t<std::remove_pointer_t<decltype(Typed::data)>>;
    constexpr py::ssize_t kSize = sizeof(Pixel);
    if (!py::isinstance<py::array_t<Pixel>>(array) || array.ndim() != 2 || array.size() == 0 ||
        (array.shape(1) > 1 && array.strides(1) != kSize) || array.strides(0) % kSize != 0) {
      return as_block<Index + 1>(array);
    }
    return Typed{static_cast<const Pixel*>(array.data()), size_t(array.shape(0)),
                 size_t(array.shape(1)), array.strides(0) / kSize};
  }
}

// Runs a kernel without the GIL. Ctrl-C stops it between two tasks.
template <class Kernel, class... Arguments>
void run_kernel(Kernel kernel, size_t threads, const Arguments&... arguments) {
  const py::gil_scoped_release released;
  Team team(threads, [] {
    const py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  kernel(team, arguments...);
}

}  // namespace fastobs
