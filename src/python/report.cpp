#include "api/report.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings.h"

namespace opscope::python {
namespace nb = nanobind;
using Path = std::filesystem::path;

void bind_report(nb::module_& module) {
  static constexpr std::string_view kOverwriteOption = "overwrite=True";
  // As bytes, since a file's name in the text need not be UTF-8.
  const auto bytes_of = [](const std::string& text) { return nb::bytes(text.data(), text.size()); };
  nb::class_<HtmlReport>(module, "HtmlReport")
      .def("html", [=](const HtmlReport& report) { return bytes_of(report.html); })
      .def("text", [=](const HtmlReport& report) { return bytes_of(report.text); })
      .def("write", [](const HtmlReport& report, const Path& file, bool overwrite) {
        write_report(report, file, overwrite, kOverwriteOption);
      });
  module.def("is_report_name", is_report_name);
  module.def(
      "compare_with_report",
      [](const Path& reference, const Path& candidate, std::optional<double> loss_scale, bool exact, const Path& file) {
        return compare_with_report(
            {.reference = reference, .candidate = candidate, .options = {.loss_scale = loss_scale, .exact = exact}},
            file);
      },
      nb::arg("reference"), nb::arg("candidate"), nb::arg("loss_scale").none(), nb::arg("exact"), nb::arg("file"),
      nb::call_guard<nb::gil_scoped_release>());
  module.def("check_report_file",
             [](const Path& file, bool overwrite) { check_report_file(file, overwrite, kOverwriteOption); });
  module.def(
      "report",
      [](const Path& run, const std::optional<Path>& reference, std::optional<double> loss_scale, bool exact,
         std::optional<std::uint64_t> step, std::optional<std::uint64_t> rank,
         const std::vector<std::string>& ignored) {
        return make_report({run, reference, {.loss_scale = loss_scale, .exact = exact}, step, rank, ignored});
      },
      nb::arg("run"), nb::arg("reference").none(), nb::arg("loss_scale").none(), nb::arg("exact"),
      nb::arg("step").none(), nb::arg("rank").none(), nb::arg("ignored"), nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace opscope::python
