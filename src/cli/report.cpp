#include "api/report.h"

#include <iostream>

#include "base/error.h"
#include "cli/commands.h"
#include "report/text.h"

namespace opscope::cli {
namespace {

// "today.html" for "runs/today/"
std::filesystem::path named_after(const std::filesystem::path& run) {
  const std::filesystem::path whole = std::filesystem::absolute(run).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().concat(".html");
}

}  // namespace

int report_command(const Arguments& arguments) {
  std::string first;
  std::optional<std::string> candidate;
  std::string output;
  bool overwrite = false;
  ReportRequest request;
  Parser parser("report",
                "Write one HTML file that opens offline: the verdict, graph, losses, memory, vitals and ops.\n"
                "Exits with 0 once it is written, whatever the verdict.",
                "  opscope report runs/today -o report.html\n  opscope report runs/fp32 runs/bf16 -o report.html");
  parser.positional("DIR", first, "A recording or dump; with CAND, the run that is trusted");
  parser.positional("CAND", candidate, "A run to compare with it");
  parser.option("-o,--output", "FILE", output, "An .html file; by default named after the run");
  parser.flag("--force", overwrite, "Replace that file even if it is not an earlier report");
  parser.option("--step", "N", request.step, "The step to look at closely; by default that of the first finding");
  parser.option("--rank", "N", request.rank, "The rank to open with; by default that of the first finding");
  parser.ignore_option(request.ignored);
  parser.flag("--exact", request.options.exact, "As for `opscope compare`");
  parser.option("--loss-scale", "X", request.options.loss_scale, "As for `opscope compare`");
  parser.parse(arguments);

  if (!candidate && (request.options.exact || request.options.loss_scale)) {
    throw Error("--exact and --loss-scale need two runs");
  }
  request.run = candidate.value_or(first);
  if (candidate) request.reference = first;
  const std::filesystem::path file = output.empty() ? named_after(request.run) : std::filesystem::path(output);
  check_report_file(file, overwrite, "--force");
  write_report(make_report(request), file, overwrite, "--force");
  std::cerr << "opscope: wrote " << printable(file.string()) << "\n";
  return 0;
}

}  // namespace opscope::cli
