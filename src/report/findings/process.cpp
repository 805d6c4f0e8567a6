#include <fmt/format.h>

#include <sstream>

#include "base/selection.h"
#include "base/strings.h"
#include "report/findings/kinds.h"
#include "report/op_text.h"
#include "report/text.h"
#include "report/vitals_report.h"

namespace opscope::words {
namespace {

std::string fate_of(const ProcessEnd& end) {
  switch (end.state) {
    case RunState::kException: return fmt::format("It ended with {}", first_line(end.error));
    case RunState::kFinished:
    case RunState::kExited: return "It left its program early, as after an uneven number of batches.";
    case RunState::kRunning: return "It is still running, and is busy or stuck after this line.";
    case RunState::kSignal: return fmt::format("It was busy or stuck after this line until {} ended it.", end.signal);
    default: return "It died or got stuck after this line, and left no word, as with SIGKILL or a lack of memory.";
  }
}

}  // namespace

Wording wording(const OpSummary& op, const MissedCollective& missed) {
  constexpr std::string_view kKind = "missed_collective";
  switch (missed.cause) {
    case HangCause::kOtherCall:
      return {kKind, "other_collective",
              fmt::format("In its place it called {} on {} elements, and the others {} on {}.", short_op_name(op.name),
                          missed.late_elements, short_op_name(missed.collective.name), missed.waiting_elements),
              "Have every rank make the same collective calls, in the same order and with the same sizes. Look for a "
              "branch on the rank or on the data."};
    case HangCause::kDeadlock:
      return {kKind, "deadlock", "It waits in a collective of another group, for ranks that are waiting themselves.",
              "Have all ranks use their groups in the same order."};
    case HangCause::kQueued:
      return {kKind, "not_reached_on_device",
              "It has queued the call, but its device stands still in the work before that.",
              "Look for a kernel that does not end. CUDA_LAUNCH_BLOCKING=1 stops the program at its line."};
    case HangCause::kIncomplete:
      return {kKind, "not_completed",
              "Every rank's device has begun it. They stand still in it, or in the work that follows it.",
              "Check the links and the devices; NCCL_DEBUG=INFO tells more. If those are sound, look for a kernel that "
              "does not end."};
    case HangCause::kNotReached: break;
  }
  return {kKind, "not_reached", fate_of(missed.late_end),
          "Look at what that rank does after this line; `opscope vitals` says how each rank ended."};
}

std::string headline(const OpSummary& /*op*/, const MissedCollective& missed, bool /*with_rank*/) {
  if (missed.cause == HangCause::kIncomplete) {
    return fmt::format("No device got past the {} that {} called in step {}",
                       printable(short_op_name(missed.collective.name)), list_ranks(missed.waiting_ranks),
                       missed.collective.step);
  }
  return fmt::format("{} did not reach the {} that {} called in step {}",
                     list_ranks(missed.late_ranks).replace(0, 1, "R"), printable(short_op_name(missed.collective.name)),
                     list_ranks(missed.waiting_ranks), missed.collective.step);
}

std::string story(const OpSummary& op, const MissedCollective& missed, StoryStyle style) {
  std::string text = headline(op, missed, style.with_rank) + "\n\n";
  if (missed.cause == HangCause::kIncomplete)
    return text + source_text(op, "  ") + "\n" + cause_and_remedy(wording(op, missed));
  const std::string_view deed = missed.cause == HangCause::kOtherCall ? "made another call"
                                : missed.cause == HangCause::kQueued  ? "queued the call"
                                                                      : "ran its last op";
  text += op.stack.empty()
              ? fmt::format("Rank {} has run no op.\n", op.rank)
              : fmt::format("Rank {} {}, in step {}, at:\n\n{}", op.rank, deed, op.step, source_text(op, "  "));
  text += fmt::format("\nThe others made call {} of group {} at:\n\n{}\n", with_commas(missed.key.sequence),
                      printable(missed.key.group), source_text(missed.collective, "  "));
  return text + cause_and_remedy(wording(op, missed));
}

Wording wording(const OpSummary& /*op*/, const Crash& crash) {
  constexpr std::string_view kCauses[] = {"exception", "signal", "exit_status", "killed"};
  return {"crash", kCauses[static_cast<std::size_t>(crash.cause)], "It " + crash_text(crash.cause, crash.end)};
}

std::string headline(const OpSummary& op, const Crash& crash, bool with_rank) {
  std::string event = crash.cause == CrashCause::kVanished ? "died" : crash_text(crash.cause, crash.end);
  if (crash.cause == CrashCause::kException && !crash.name().empty()) event = "raised " + shortened(crash.name(), 80);
  return printable(fmt::format(
      "{} {} in step {}", with_rank || op.rank != 0 ? fmt::format("Rank {}", op.rank) : "The program", event, op.step));
}

std::string story(const OpSummary& op, const Crash& crash, StoryStyle style) {
  constexpr std::size_t kLongestMessage = 400;
  std::string text = headline(op, crash, style.with_rank) + "\n";
  if (!op.stack.empty()) text += (op.id != 0 ? "\nIts last recorded op was at:\n\n" : "\n") + source_text(op, "  ");
  if (crash.cause != CrashCause::kException && crash.cause != CrashCause::kVanished) return text;
  text += "\n";
  std::istringstream message(shortened(wording(op, crash).explanation, kLongestMessage));
  for (std::string line; std::getline(message, line);) text += paragraph("", line);
  return text;
}

}  // namespace opscope::words
