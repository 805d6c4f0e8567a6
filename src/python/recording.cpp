#include "api/recording.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include "api/destination.h"
#include "api/dry_run.h"
#include "base/error.h"
#include "base/log.h"
#include "base/rank.h"
#include "base/run_variable.h"
#include "python/addresses.h"
#include "python/bindings.h"
#include "python/kernels.h"
#include "python/python_stacks.h"
#include "python/uninterrupted.h"
#include "record/core_table.h"
#include "sandbox/sandbox.h"
#include "vitals/registry.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

using Sizes = std::vector<std::int64_t>;
using Patterns = std::vector<std::string>;

// An op's callback cannot raise, so the check is left to the main thread's next chance.
int run_pending_check(void* guard) {
  const nb::object result = nb::steal(PyObject_CallMethod(static_cast<PyObject*>(guard), "check", nullptr));
  return result.is_valid() ? 0 : -1;
}

void start(const RecordSettings& settings, std::uint32_t default_rank, const std::filesystem::path& adapter,
           std::map<std::string, std::string> properties, const nb::object& places, const nb::object& guard) {
  // Another thread may be inside an op of this recording long after its end, so these are never freed.
  auto& stacks = *new PythonStacks(places);
  properties["stack_walker"] = stacks.needs_gil() ? "with the GIL" : "without the GIL";
  RecorderOptions options{.properties = std::move(properties)};
  if (settings.stop_on_nan) {
    options.request_check = [object = guard.inc_ref().ptr()] { Py_AddPendingCall(run_pending_check, object); };
  }
  start_recording(settings, default_rank, std::move(options), load_adapter(adapter), stacks);
}

// Done here because no other thread may run while the list of all objects exists: it holds their unfinished tuples.
nb::list instances_of(const nb::type_object& type) {
  nb::list found;
  for (const nb::handle object : nb::cast<nb::list>(nb::module_::import_("gc").attr("get_objects")())) {
    if (PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()))) found.append(object);
  }
  return found;
}

// The sequence numbers of the autograd nodes below these tensors, and the leaves.
auto walk_graph(const std::vector<Address>& roots) {
  std::pair<std::vector<std::uint64_t>, std::vector<Address>> found;
  const auto visit = [](void* context, std::uint64_t sequence, void* leaf) {
    auto& [numbers, leaves] = *static_cast<decltype(found)*>(context);
    if (leaf == nullptr) {
      numbers.push_back(sequence);
    } else {
      leaves.push_back(reinterpret_cast<Address>(leaf));
    }
  };
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    recorder.framework().walk_graph(as_pointers(roots).data(), roots.size(), visit, &found);
  });
  return found;
}

void label_tensor(Address tensor, Role role, std::string_view name, std::string_view key, std::string_view part,
                  std::string_view owner, std::string_view placement, Sizes global_shape, Sizes offset) {
  std::optional<Shard> shard;
  if (!global_shape.empty() && offset.size() == global_shape.size())
    shard.emplace(Shard{std::move(global_shape), std::move(offset)});
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    recorder.label(as_pointer(tensor), {role, name, key, part, owner, placement}, std::move(shard));
  });
}

void bind_enums(nb::module_& module) {
  nb::enum_<Outcome>(module, "Outcome")
      .value("FINISHED", Outcome::kFinished)
      .value("EXCEPTION", Outcome::kException)
      .value("STOPPED_ON_DAMAGE", Outcome::kStoppedOnDamage)
      .value("RECORDER_FAILED", Outcome::kRecorderFailed);
  nb::enum_<StepSignal>(module, "StepSignal")
      .value("OPTIMIZER", StepSignal::kOptimizer)
      .value("SCALER", StepSignal::kScaler)
      .value("MANUAL", StepSignal::kManual);
  nb::enum_<Role>(module, "Role")
      .value("PARAMETER", Role::kParameter)
      .value("BUFFER", Role::kBuffer)
      .value("OPTIMIZER_STATE", Role::kOptimizerState);
  nb::enum_<CodeOwner>(module, "CodeOwner")
      .value("USER", CodeOwner::kUser)
      .value("LIBRARY", CodeOwner::kLibrary)
      .value("FRAMEWORK", CodeOwner::kFramework);
  nb::enum_<FrameUse>(module, "FrameUse")
      .value("SHOWN", FrameUse::kShown)
      .value("HIDDEN", FrameUse::kHidden)
      .value("SUPPRESSES", FrameUse::kSuppresses);
}

void bind_settings(nb::module_& module) {
  const auto initialize = [](RecordSettings* settings, const std::string& steps, Patterns ops, Patterns skip_ops,
                             Patterns modules, Patterns skip_modules, bool stop_on_nan,
                             const std::optional<std::string>& max_size, Patterns save_tensors,
                             const std::string& save_steps) {
    new (settings) RecordSettings{.selection = {StepRange::parse(steps),
                                                {std::move(ops), std::move(skip_ops)},
                                                {std::move(modules), std::move(skip_modules)}},
                                  .stop_on_nan = stop_on_nan,
                                  .max_bytes = max_size ? parse_max_size(*max_size) : kDefaultMaxBytes,
                                  .save_tensors = std::move(save_tensors),
                                  .save_steps = StepRange::parse(save_steps)};
    check_saving(*settings);
  };
  nb::class_<RecordSettings>(module, "RecordSettings")
      .def("__init__", initialize, nb::arg("steps"), nb::arg("ops"), nb::arg("skip_ops"), nb::arg("modules"),
           nb::arg("skip_modules"), nb::arg("stop_on_nan"), nb::arg("max_size").none(), nb::arg("save_tensors"),
           nb::arg("save_steps"))
      .def_static("from_variable", record_settings_from_variable)
      .def_ro("variables", &RecordSettings::variables)
      .def_rw("folder", &RecordSettings::folder)
      .def_rw("every", &RecordSettings::every)
      .def_rw("row_steps", &RecordSettings::row_steps)
      .def_rw("eager", &RecordSettings::eager)
      .def_rw("dry_run", &RecordSettings::dry_run)
      .def_rw("watch", &RecordSettings::watch)
      .def_rw("invocation", &RecordSettings::invocation)
      .def_prop_ro("replay",
                   [](const RecordSettings& settings) {
                     return settings.replay.source.empty() ? std::nullopt : std::optional(settings.replay);
                   })
      .def("check_watching", check_watching)
      .def_ro("stop_on_nan", &RecordSettings::stop_on_nan);
}

void bind_destination(nb::module_& module) {
  struct HeldClaim {
    std::unique_ptr<Claim> claim;
  };
  nb::class_<HeldClaim>(module, "Claim").def("release", [](HeldClaim& held) { held.claim.reset(); });
  module.def(
      "claim_destination",
      [](const std::filesystem::path& recording, bool overwrite, RecordSettings& settings,
         std::optional<std::uint32_t> spawn_index, std::optional<std::uint32_t> distributed_rank) {
        return HeldClaim{
            claim_destination(recording, overwrite, "overwrite=True", {{}, spawn_index, distributed_rank}, settings)};
      },
      nb::arg("recording"), nb::arg("overwrite"), nb::arg("settings"), nb::arg("spawn_index").none(),
      nb::arg("distributed_rank").none());
  module.def("note_distributed_rank", [](std::uint32_t rank, std::uint32_t world_size) {
    if (note_distributed_rank(rank, world_size)) set_built_in_vital("Run.world_size", std::to_string(world_size));
  });
  module.def("move_folder_to_rank", move_folder_to_rank);
  module.def("adapter_cache", adapter_cache);
  module.def("protect_files", protect_files);
  module.def("leave_sandbox", leave_sandbox);
  module.def("is_in_sandbox", is_in_sandbox);
}

void bind_ending(nb::module_& module) {
  module.def("note_exception_at", [](const nb::object& places, const std::vector<std::pair<nb::object, int>>& lines) {
    std::vector<FrameDescription> frames;
    frames.reserve(lines.size());
    for (const auto& [code, line] : lines) frames.push_back(describe_line(places, code, line));
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_exception_at(frames); });
  });
  module.def("note_exit", note_exit, nb::arg("status").none());
  module.def("note_unrecorded_training", note_unrecorded_training);
  module.def("take_back_exit", take_back_exit);
  module.def("add_notice", [](std::string_view message) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.add_notice(message); });
  });
  module.def("stop", deactivate);
}

void bind_hooks(nb::module_& module) {
  module.def("begin_backward", [](const std::vector<Address>& roots, const std::vector<Address>& seeds) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) {
      recorder.begin_backward(thread, as_pointers(roots), as_pointers(seeds));
    });
  });
  module.def("note_main_gradient", [](Address leaf, Address gradient) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
      recorder.note_main_gradient(as_pointer(leaf), as_pointer(gradient));
    });
  });
  module.def("fail_backward", [](std::string_view message) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.fail_backward(thread, message); });
  });
  module.def("step_is_recorded", [] {
    bool answer = false;
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { answer = recorder.step_is_recorded(); });
    return answer;
  });
  module.def("end_backward", [](bool ends_step) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.end_backward(thread, ends_step); });
  });
  module.def("begin_update", [](Address signaller, bool has_closure) {
    with_recorder(
        [&](Recorder& recorder, ThreadState& thread) { recorder.begin_update(thread, signaller, has_closure); });
  });
  module.def(
      "end_update",
      [](Address signaller, std::optional<StepSignal> signal) {
        with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.end_update(thread, signaller, signal); });
      },
      nb::arg("signaller"), nb::arg("signal").none());
  module.def("mark_loss_scale", [](Address scale) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.mark_loss_scale(as_pointer(scale)); });
  });
  module.def("note_returned", [](std::string_view name, Address on_host) {
    with_recorder(
        [&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_returned(name, as_pointer(on_host)); });
  });
  module.def("label", label_tensor, nb::arg("tensor"), nb::arg("role"), nb::arg("name"), nb::arg("key") = "",
             nb::arg("part") = "", nb::arg("owner") = "", nb::arg("placement") = "", nb::arg("global_shape") = Sizes(),
             nb::arg("offset") = Sizes());
  module.def("forget_module", [](Address freed) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.forget_module(as_pointer(freed)); });
  });
  module.def("current_step", [] {
    std::uint64_t step = 0;
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { step = recorder.step(); });
    return step;
  });
  module.def("nan_flag_is_raised", [] {
    bool answer = false;
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { answer = recorder.nan_flag_is_raised(); });
    return answer;
  });
  module.def("lower_nan_flag",
             [] { with_recorder([](Recorder& recorder, ThreadState& /*thread*/) { recorder.lower_nan_flag(); }); });
}

}  // namespace

void bind_recording(nb::module_& module) {
  bind_enums(module);
  bind_watch(module);
  bind_settings(module);
  bind_destination(module);
  bind_ending(module);
  bind_hooks(module);
  bind_kernels(module);
  bind_module_calls(module);
  bind_optimizers(module);
  module.attr("RUN_VARIABLE") = kRunVariable;
  module.def("start", start);
  module.def("load_adapter", [](const std::filesystem::path& library) { load_adapter(library); });
  // conda-forge's Python has no os.memfd_create.
  module.def("memory_file", [](const std::string& name) {
    const int descriptor = ::memfd_create(name.c_str(), MFD_CLOEXEC);
    if (descriptor < 0) throw system_failure("cannot prepare the torch adapter", errno);
    return descriptor;
  });
  module.def("warn", warn);
  module.def("uninterrupted", [](const nb::callable& function, const nb::args& args, const nb::kwargs& kwargs) {
    const Uninterrupted uninterrupted;
    return function(*args, **kwargs);
  });
  module.def("is_recording", is_recording);
  module.def("check_for_damage", check_for_damage);
  module.def("walk_graph", walk_graph);
  module.def("instances_of", instances_of);
}

}  // namespace opscope::python
