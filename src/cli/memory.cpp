#include "api/memory.h"

#include <iostream>

#include "cli/commands.h"
#include "report/results/memory_report.h"

namespace opscope::cli {

int memory_command(const Arguments& arguments) {
  std::string recording;
  StepRange steps;
  std::optional<std::string> timeline;
  std::optional<std::uint64_t> rows;
  bool as_json = false;
  Parser parser("memory",
                "Show the peak of tensor memory by category, module and line, any leak, and what was alive when\n"
                "memory ran out. Exits with 1 for a leak or a lack of memory, 2 for trouble, and otherwise 0.",
                "  opscope memory runs/today\n  opscope memory runs/today --steps 5 -o timeline.json\n"
                "  opscope run --dry-run train.py    # the same answer, without the memory");
  parser.positional("DIR", recording, "A recording");
  parser.steps_option(steps, "Look at");
  parser.option("--limit", "N", rows, "Show this many rows of each table");
  parser.option(
      "-o,--output", "FILE.json", [&](const std::string& text) { check_timeline_file(timeline.emplace(text)); },
      "Also write a timeline that Perfetto opens");
  parser.flag("--json", as_json, "Write JSON");
  parser.parse(arguments);

  const MemoryUse use = measure_memory(recording, steps);
  if (timeline) write_memory_timeline(use, *timeline);
  std::cout << (as_json ? memory_json(use) : rows ? memory_text(use, *rows) : memory_text(use));
  if (timeline) std::cerr << "opscope: wrote " << *timeline << "\n";
  return use.has_findings() ? kFindings : kNothingFound;
}

}  // namespace opscope::cli
