// python/opscope/_plan_core.pyi describes this module.
#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/plan/jobs.h"
#include "base/error.h"
#include "plan/input/text.h"

namespace nb = nanobind;
using namespace opscope::plan;

namespace {

using WithoutLock = nb::call_guard<nb::gil_scoped_release>;
using PythonCallback = std::function<double(std::vector<double>)>;

void add_callback(Request& request, const std::string& name, const std::string& arguments,
                  const PythonCallback& callback) {
  const auto call = [callback](std::span<const double> values) { return callback({values.begin(), values.end()}); };
  request.overrides.push_back({name, arguments, "the callback for " + name, call});
}

}  // namespace

NB_MODULE(_plan_core, module) {
  // That module teaches nanobind to raise opscope.Error.
  nb::module_::import_("opscope._core");

  nb::class_<Request>(module, "Request")
      .def("__init__",
           [](Request* request, std::string model, Settings settings, std::vector<std::string> files) {
             new (request) Request{std::move(model), std::move(settings), std::move(files)};
           })
      .def("add_formula",
           [](Request& request, const std::string& name, const std::string& formula) {
             request.overrides.push_back({name, formula, "the override of " + name});
           })
      .def("add_callback", add_callback);
  nb::class_<MeasuredRun>(module, "MeasuredRun").def(nb::init<std::string, Request, double, double, double>());
  nb::class_<Answer>(module, "Answer")
      .def_ro("estimates", &Answer::estimates, nb::rv_policy::copy)
      .def("render", &Answer::render)
      .def("save", [](const Answer& answer, const std::string& path,
                      bool overwrite) { answer.save(path, overwrite, "overwrite=True"); })
      .def("explain",
           [](const Answer& answer, const std::string& term, int stage) { return answer.explain(term, stage); });

  module.def("estimate", estimate_job, WithoutLock());
  module.def(
      "search",
      [](const Request& request, int top, int threads, bool balances) {
        return search_job(request, {top, threads, balances});
      },
      WithoutLock());
  module.def(
      "balance",
      [](const Request& request, const std::string& plan, double send_time, const std::string& constant_memory) {
        return balance_job(request, {plan, send_time, constant_memory});
      },
      WithoutLock());
  module.def("read_runs", read_runs);
  module.def("calibrate", calibrate_job, WithoutLock());
  module.def("fit_memory", fit_memory_job);
}
