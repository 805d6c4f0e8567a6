#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "python/addresses.h"
#include "python/bindings.h"
#include "record/core_table.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

// Name, item, value and tensor.
using PythonGroup = std::vector<std::tuple<std::string, std::uint32_t, decltype(GivenSetting::value), Address>>;
// Tensor, gradient and group.
using PythonParameters = std::vector<std::tuple<Address, Address, std::uint32_t>>;

GivenGroup given_group(const PythonGroup& settings) {
  GivenGroup group;
  for (const auto& [name, item, value, tensor] : settings) group.push_back({name, item, value, as_pointer(tensor)});
  return group;
}

OptimizerId add_optimizer(std::string_view type, std::string_view torch_type, const PythonGroup& defaults) {
  OptimizerId id = 0;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    id = recorder.add_optimizer(type, torch_type, given_group(defaults));
  });
  return id;
}

void note_update(OptimizerId optimizer, const std::vector<PythonGroup>& groups) {
  std::vector<GivenGroup> given(groups.size());
  std::ranges::transform(groups, given.begin(), given_group);
  with_recorder(
      [&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_update(optimizer, std::move(given)); });
}

void note_parameters(OptimizerId optimizer, bool is_initial, const PythonParameters& parameters) {
  std::vector<TrainedParameter> trained;
  for (const auto& [tensor, gradient, group] : parameters)
    trained.push_back({as_pointer(tensor), as_pointer(gradient), group});
  with_recorder(
      [&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_parameters(optimizer, is_initial, trained); });
}

void note_loop_event(LoopEventKind kind, OptimizerId optimizer, std::string_view type, std::uint64_t count) {
  with_recorder([&](Recorder& recorder, ThreadState& thread) {
    recorder.note_loop_event(thread, {.kind = kind, .optimizer = optimizer, .count = count}, type);
  });
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  nb::enum_<LoopEventKind>(module, "LoopEvent")
      .value("BACKWARD", LoopEventKind::kBackward)
      .value("UPDATE", LoopEventKind::kUpdate)
      .value("CLEAR", LoopEventKind::kClear)
      .value("NEW_OPTIMIZER", LoopEventKind::kNewOptimizer)
      .value("NEW_ITERATOR", LoopEventKind::kNewIterator)
      .value("BATCH", LoopEventKind::kBatch)
      .value("EVALUATION", LoopEventKind::kEvaluation)
      .value("REPLICATION", LoopEventKind::kReplication);
  module.def("note_loop_event", note_loop_event, nb::arg("kind"), nb::arg("optimizer") = 0, nb::arg("type") = "",
             nb::arg("count") = 0);
  module.def("add_optimizer", add_optimizer);
  module.def("note_update", note_update);
  module.def("note_parameters", note_parameters);
  module.def("note_scaler_decision", [](OptimizerId optimizer, const std::vector<Address>& overflow_flags) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
      recorder.note_scaler_decision(optimizer, as_pointers(overflow_flags));
    });
  });
  module.def("note_clearing_gradients", [](bool is_clearing) {
    with_recorder([&](Recorder& /*recorder*/, ThreadState& thread) { thread.clears_gradients = is_clearing; });
  });
}

}  // namespace opscope::python
