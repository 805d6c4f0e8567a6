#include "report/crash_report.h"

#include <fmt/core.h>

#include <sstream>

#include "report/op_text.h"
#include "report/text.h"

namespace opscope {
namespace {

std::string crash_headline(const Crash& crash, bool with_rank) {
  const bool has_name = crash.kind == CrashKind::kException && !crash.name.empty();
  return printable(fmt::format(
      "{} {} in step {}", with_rank || crash.place.rank != 0 ? fmt::format("Rank {}", crash.place.rank) : "The program",
      has_name                             ? "raised " + shortened(crash.name, 80)
      : crash.kind == CrashKind::kVanished ? "died"
                                           : crash.explanation,
      crash.place.step));
}

}  // namespace

std::string crash_line(const Crash& crash, bool with_rank) {
  if (crash.place.stack.empty()) return crash_headline(crash, with_rank) + ".\n";
  return fmt::format("{}, {} {}.\n", crash_headline(crash, with_rank), crash.is_last_op ? "after" : "at",
                     location_text(crash.place));
}

std::string crash_story(const Crash& crash, bool with_rank) {
  constexpr std::size_t kLongestMessage = 400;
  std::string text = crash_headline(crash, with_rank) + "\n";
  if (!crash.place.stack.empty()) {
    text += (crash.is_last_op ? "\nIts last recorded op was at:\n\n" : "\n") + source_text(crash.place, "  ");
  }
  const bool has_more = crash.kind == CrashKind::kException || crash.kind == CrashKind::kVanished;
  if (has_more) text += "\n";
  std::istringstream message(has_more ? shortened("It " + crash.explanation, kLongestMessage) : "");
  for (std::string line; std::getline(message, line);) text += paragraph("", line);
  return text;
}

}  // namespace opscope
