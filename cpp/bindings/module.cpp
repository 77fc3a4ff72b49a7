#include "bindings/common.hpp"
#include "runtime/dispatch.hpp"

// CMake lists the other files of this folder in areas.inc.
namespace fastobs {
#define FASTOBS_AREA(name) void bind_##name(py::module_ module);
#include "areas.inc"
#undef FASTOBS_AREA
}  // namespace fastobs

PYBIND11_MODULE(_core, module) {
  module.def("instruction_sets", fastobs::instruction_sets);
  module.def("active_instruction_set", fastobs::active_instruction_set);
  module.def("activate_instruction_set", fastobs::activate_instruction_set);
#define FASTOBS_AREA(name) fastobs::bind_##name(module.def_submodule(#name));
#include "areas.inc"
}
