// Graphs, the live log and the checker.
#include "live/live.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "api/graph.h"
#include "api/live_graphs.h"
#include "api/recording.h"
#include "api/show.h"
#include "python/bindings.h"
#include "report/checker_text.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

using Path = std::filesystem::path;
using Patterns = std::vector<std::string>;

std::optional<live::DebugMode> as_mode(std::optional<int> number) {
  return number ? std::optional(static_cast<live::DebugMode>(*number)) : std::nullopt;
}

auto with_table(const OperatorStats& stats) { return std::pair(stats.calls(), operator_stats_text(stats)); }

std::atomic<bool> call_is_pending = false;

int run_pending_call(void* function) {
  call_is_pending = false;
  return nb::steal(PyObject_CallNoArgs(static_cast<PyObject*>(function))).is_valid() ? 0 : -1;
}

// `function` is called on the main thread, at its next chance, and may raise.
void on_checker_error(const nb::typed<nb::callable, void()>& function) {
  live::on_error([object = function.inc_ref().ptr()] {
    if (!call_is_pending.exchange(true) && Py_AddPendingCall(run_pending_call, object) != 0) call_is_pending = false;
  });
}

// Without a file, it returns the SVG.
std::string draw_graph(const Path& recording, const std::optional<Path>& file, GraphView view,
                       std::optional<std::uint64_t> step, std::optional<std::uint64_t> rank, Patterns modules,
                       std::string around, std::optional<std::uint64_t> depth, const std::optional<std::string>& detail,
                       bool folds) {
  if (file) check_graph_file(*file);
  const GraphRequest request{.view = view,
                             .step = step,
                             .modules = std::move(modules),
                             .around = std::move(around),
                             .detail = detail ? std::optional(parse_graph_detail(*detail)) : std::nullopt,
                             .depth = depth,
                             .folds = folds};
  const Graph graph = read_graph(recording, request, rank);
  if (!file) return graph_svg(graph);
  write_graph(graph, *file);
  return "";
}

void bind_graphs(nb::module_& module) {
  nb::enum_<GraphView>(module, "GraphView")
      .value("BOTH", GraphView::kJoined)
      .value("FORWARD", GraphView::kForward)
      .value("BACKWARD", GraphView::kBackward);
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<SequenceRange>(module, "Block").def(nb::init<std::uint32_t, std::uint64_t, std::uint64_t>());
  nb::class_<RecorderPosition>(module, "Position").def_ro("thread", &RecorderPosition::thread);
  module.def("position", recorder_position);
  module.def("check_graph_file", check_graph_file);
  module.def("draw_graph", draw_graph, nb::arg("recording"), nb::arg("file").none(), nb::arg("view"),
             nb::arg("step").none(), nb::arg("rank").none(), nb::arg("modules"), nb::arg("around"),
             nb::arg("depth").none(), nb::arg("detail").none(), nb::arg("fold"), unlocked);
  module.def("dump_forward", dump_forward, unlocked);
  module.def("dump_backward", dump_backward, nb::arg(), nb::arg().none(), nb::arg(), unlocked);
}

void bind_checker(nb::module_& module) {
  module.def(
      "enable_checker",
      [](int mode, std::optional<Path> output_dir, Patterns only, Patterns skip, const std::string& steps,
         std::uint64_t first_step, std::size_t stack_height) {
        live::enable_checker({static_cast<live::DebugMode>(mode),
                              std::move(output_dir),
                              {std::move(only), std::move(skip)},
                              StepRange::parse(steps),
                              first_step,
                              stack_height});
      },
      nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  module.def("disable_checker", live::disable_checker);
  module.def(
      "check_thread",
      [](std::optional<int> mode) {
        const auto before = live::check_thread(as_mode(mode));
        return before ? std::optional(static_cast<int>(*before)) : std::nullopt;
      },
      nb::arg().none());
  module.def("on_checker_error", on_checker_error);
  module.def("take_checker_error", live::take_error);
  module.def("check_numerics",
             [](const Path& adapter, std::uintptr_t tensor, std::string_view op, std::string_view name, int mode) {
               void* const handle = reinterpret_cast<void*>(tensor);  // NOLINT(performance-no-int-to-ptr)
               const auto [counts, values, error] =
                   live::check_numerics(load_adapter(adapter), handle, op, name, static_cast<live::DebugMode>(mode));
               return std::tuple(counts, values, error);
             });
  module.def("start_counting", live::start_counting);
  module.def("stop_counting", [](std::uint64_t id) { return with_table(live::stop_counting(id)); });
  module.def("count_ops", [](const Path& recording, const std::string& steps) {
    return with_table(count_ops(recording, {.query{.selection{.steps = StepRange::parse(steps)}}}));
  });
}

}  // namespace

void bind_live(nb::module_& module) {
  bind_graphs(module);
  bind_checker(module);
  module.def("parse_vlog_levels", live::parse_vlog_levels);
  module.def("set_vlog_levels", live::set_vlog_levels);
  module.def("write_node_stacks_to", live::write_node_stacks_to);
  module.def(
      "add_block_rule",
      [](const SequenceRange& block, std::optional<int> vlog_level, std::optional<int> mode) {
        return live::add_block_rule({block, vlog_level, as_mode(mode)});
      },
      nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("remove_block_rule", live::remove_block_rule);
}

}  // namespace opscope::python
