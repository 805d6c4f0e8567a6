#include "cli/terminal.h"

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "base/progress.h"

namespace opscope::cli {
namespace {

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool takes_escapes(int descriptor) { return ::isatty(descriptor) != 0 && variable("TERM") != "dumb"; }

// A stream flushes the one that it is tied to before each write, so this one hears of all output.
struct OutputAlarm : std::streambuf {
  int sync() override {
    stop_progress();
    return 0;
  }
};

}  // namespace

void show_progress_until_output(std::string activity) {
  if (!takes_escapes(STDERR_FILENO)) return;
  // Never destroyed, since the standard streams outlive all else.
  static auto* const alarm = new std::ostream(new OutputAlarm);
  std::cout.tie(alarm);
  std::cerr.tie(&std::cout);
  start_progress(std::move(activity));
}

std::string with_coloured_verdict(std::string report, bool is_bad) {
  if (!takes_escapes(STDOUT_FILENO) || !variable("NO_COLOR").empty()) return report;
  return report.insert(std::min(report.size(), report.find('\n')), "\033[0m")
      .insert(0, is_bad ? "\033[1;31m" : "\033[1;32m");
}

}  // namespace opscope::cli
