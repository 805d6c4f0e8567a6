#include "api/show.h"

#include <fmt/core.h>

#include <iostream>

#include "base/error.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "report/checker_text.h"

namespace opscope::cli {
namespace {

Phase parse_phase(const std::string& text) {
  std::vector<std::string_view> names;
  for (const Phase phase : {Phase::kForward, Phase::kBackward, Phase::kOptimizer}) {
    if (text == names.emplace_back(to_string(phase))) return phase;
  }
  throw Error(fmt::format("there is no phase '{}'; {}", text, suggest(text, names)));
}

}  // namespace

int show_command(const Arguments& arguments) {
  std::string recording;
  ShowOptions options;
  bool as_csv = false;
  bool as_json = false;
  bool as_counts = false;
  bool as_summaries = false;
  bool as_facts = false;
  bool without_views = false;
  Parser parser("show", "List the recorded ops, with the statistics of their tensors.",
                "  opscope show runs/today --steps 3 --module 'layers.0' --no-views\n"
                "  opscope show runs/today --nonfinite --limit 10\n"
                "  opscope show runs/today --op '*mm' --csv > products.csv");
  parser.positional("DIR", recording, "A recording");
  parser.selection_options(options.query.selection, "List");
  parser.option(
      "--phase", "PHASE", [&](const std::string& text) { options.query.phase = parse_phase(text); },
      "forward, backward or optimizer");
  parser.option("--rank", "N", options.rank, "List only this rank");
  parser.flag("--nonfinite", options.query.only_nonfinite, "List only ops with a NaN or Inf in their outputs");
  parser.flag("--no-views", without_views, "Leave out ops that compute nothing, such as view and transpose");
  parser.option("--limit", "N", options.limit, "Stop after this many ops");
  parser.flag("--csv", as_csv, "Write CSV, with a row for each tensor");
  parser.flag("--json", as_json, "Write JSON");
  parser.flag("--stats", as_counts, "Count the calls of each op by dtype");
  parser.flag("--summary", as_summaries, "List each step's loss and norms in place of the ops");
  parser.flag("--facts", as_facts, "Write optimizers' settings and modules' calls as JSON, in place of the ops");
  for (const char* other : {"--stats", "--summary", "--csv"}) parser.exclusive("--facts", other);
  parser.exclusive("--stats", "--summary");
  parser.exclusive("--csv", "--json");
  parser.exclusive("--stats", "--csv");
  parser.exclusive("--stats", "--json");
  parser.parse(arguments);

  options.query.with_views = !without_views;
  options.format = as_csv ? ListFormat::kCsv : as_json ? ListFormat::kJson : ListFormat::kText;
  if (as_counts) {
    std::cout << operator_stats_text(count_ops(recording, options));
  } else if (as_facts) {
    show_facts(recording, options, std::cout);
  } else if (as_summaries) {
    std::cout << show_summaries(recording, options);
  } else {
    show(recording, options, std::cout);
  }
  return 0;
}

}  // namespace opscope::cli
