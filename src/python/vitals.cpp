#include "api/vitals.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "base/secrets.h"
#include "opscope/vitals.h"
#include "python/bindings.h"
#include "record/core_table.h"
#include "report/vitals_report.h"
#include "vitals/registry.h"

namespace opscope::python {
namespace nb = nanobind;

void bind_vitals(nb::module_& module) {
  module.def("vitals_enabled", vitals_enabled);
  module.def("set_vital", [](std::string_view name, std::string_view attribute, std::string_view value) {
    return set_vital(name, attribute, value);
  });
  // C++ may have set any bytes.
  module.def("read_vitals", [] {
    const std::string lines = read_vitals();
    return nb::bytes(lines.data(), lines.size());
  });
  module.def("set_built_in_vital", set_built_in_vital);
  module.def("note_error", [](std::string_view text) { set_built_in_vital("Run.error", text); });
  module.def("learn_secrets", learn_secrets);
  module.def("note_data_wait", [](double seconds, std::uint64_t batches) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_data_wait(seconds, batches); });
  });
  module.def("vitals_json",
             [](const std::filesystem::path& recording) { return vitals_json(recorded_vitals(recording)); });
}

}  // namespace opscope::python
