#include "report/warning_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "report/text.h"
#include "report/vitals_report.h"

namespace opscope {
namespace {

std::string fate_text(const std::optional<ProcessEnd>& end) {
  std::string text = end ? ending_text(*end) : "was killed or is still running";
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string unchecked_text(std::uint64_t count, std::string_view which) {
  return count == 1 ? fmt::format("1 tensor {} has no statistics and was not checked", which)
                    : fmt::format("{} tensors {} have no statistics and were not checked", count, which);
}

// "0 to 59, 700 to 703"
std::string parts_text(const std::vector<std::uint64_t>& bounds) {
  std::string text;
  for (std::size_t i = 0; i + 1 < bounds.size(); i += 2) {
    text += fmt::format("{}{}", i == 0 ? "" : ", ", bounds[i]);
    if (bounds[i + 1] > bounds[i] + 1) text += fmt::format(" to {}", bounds[i + 1] - 1);
  }
  return text;
}

std::string hidden_hang_text(std::string_view reason) {
  return fmt::format("whether a rank kept the others waiting cannot be told, since {}", reason);
}

}  // namespace

std::string warning_text(const Warning& warning) {
  using Kind = WarningKind;
  const auto& [kind, rank, step, counts, number, text, crash, end] = warning;
  switch (kind) {
    case Kind::kFromReader: break;
    case Kind::kNoEnd: return fmt::format("the recording of rank {} has no end: the process {}", rank, fate_text(end));
    case Kind::kStoppedEarly: return fmt::format("the recording of rank {} stopped early: {}", rank, text);
    case Kind::kFiltered: return fmt::format("only part of the run was recorded ({})", text);
    case Kind::kUncheckedDevice: return unchecked_text(counts.at(0), "on " + text);
    case Kind::kUncheckedKind: return unchecked_text(counts.at(0), fmt::format("of the kind '{}'", text));
    case Kind::kUncheckedValueless: return unchecked_text(counts.at(0), "without values");
    case Kind::kUnreadTables:
      return fmt::format("of {}, only the rows that ops took out were checked", counted(counts.at(0), "large table"));
    case Kind::kDryRun: return "this is a dry run, whose tensors have no values";
    case Kind::kUnrecordedChild:
      return "a child process has trained without being recorded; under `opscope run`, ranks from torchrun or "
             "torch.multiprocessing.spawn are";
    case Kind::kGraphReplays:
      return fmt::format("{} ran within {} of a CUDA graph, and only what went in and came out was checked",
                         counted(counts.at(1), "op"), counted(counts.at(0), "replay"));
    case Kind::kUnknownGraphReplays:
      return fmt::format("nothing was seen of {} of a CUDA graph that was captured before the recording began",
                         counted(counts.at(0), "replay"));

    case Kind::kOpsFiltered:
      return fmt::format("only part of the run was recorded ({}), so gradients that never arrive were not looked for",
                         text);
    case Kind::kStepsDropped:
      return fmt::format(
          "to stay within {} (--max-size), only the first steps, the latest and those around damage were kept", text);
    case Kind::kMoreDamage:
      return fmt::format("{} more lines did damage in later steps; --steps narrows the search", counts.at(0));
    case Kind::kSubclassGradient:
      return "a NaN or Inf may have reached the gradient of a tensor subclass, which cannot be seen";
    case Kind::kUnrecordedInfLoss:
      return fmt::format(
          "the loss of rank {} was Inf in step {}, whose ops are not in the recording; it is finite later, so it may "
          "only have overflowed by a loss scale",
          rank, step);
    case Kind::kInterrupted: return fmt::format("the process of rank {} {}", rank, fate_text(end));
    case Kind::kHelperCrashed:
      return fmt::format("another process of rank {}, which finished no step, {}", rank,
                         crash_text(crash, end.value_or(ProcessEnd{})));
    case Kind::kAbsentRanks:
      return fmt::format("the job had {} ranks, and the recording has only {}", counts.at(0),
                         list_ranks(std::span(counts).subspan(1)));
    case Kind::kHangInSkippedSteps: return hidden_hang_text("not all steps were recorded");
    case Kind::kHangInSends: return hidden_hang_text("sends and receives are not matched");
    case Kind::kHangInCompiledCode: return hidden_hang_text("compiled code and CUDA graphs are not seen");
    case Kind::kInferredFromOrder: return "the origin and the path are inferred from the order of the ops";
    case Kind::kNonFiniteWithoutOrder:
      return counts.at(0) == 1
                 ? fmt::format("{} returns NaN or Inf in step {}, and only the order would tell whether that did harm",
                               text, step)
                 : fmt::format(
                       "{} ops may have begun the NaN or Inf of step {}, among them {}, and only the order would tell "
                       "which",
                       counts.at(0), step, text);
    case Kind::kExcerpt:
      return fmt::format(
          "the recording is large, so all steps were searched for harmful NaN and Inf and for spikes, but only some "
          "for other faults and for harmless values (on rank {}, steps {}); --steps or OPSCOPE_READ_LIMIT reads others",
          rank, parts_text(counts));
    case Kind::kSilentProcesses:
      return fmt::format("process {} of this command did not answer{}, so ranks may be missing", counts.at(0),
                         counts.size() > 1 ? fmt::format(", nor did {} more", counts.size() - 1) : "");

    case Kind::kWatched: return "the job was only watched, so nothing but its losses and gradient norms was checked";
    case Kind::kWatchedNothing: return "no loss was seen, and watching needs a program that calls backward on one";
    case Kind::kSkippedByScaler:
      return fmt::format("GradScaler skipped {}, and watching cannot tell an overflow there from another NaN or Inf",
                         counted(counts.at(0), "step"));
    case Kind::kNotReplayed:
      if (!end) return fmt::format("the program came to its end before that step. {}", kResumedReplayHint);
      return "before it had finished that step, the program " + crash_text(warning.crash, *end);
    case Kind::kDidNotRecur:
      return "it may depend on what is not kept, such as the program's own variables, its count of steps or labels "
             "that come from no DataLoader; on code that has been changed since; on compiled code, which the replay "
             "has run op by op; or on a race or the "
             "hardware. " +
             fmt::format("To see the job itself, record it with --steps {}:{}", step - std::min<std::uint64_t>(step, 2),
                         step + 1);

    case Kind::kReferenceFiltered: return fmt::format("only part of the reference was recorded ({})", text);
    case Kind::kCandidateFiltered: return fmt::format("only part of the candidate was recorded ({})", text);
    case Kind::kLoneBuffer:
      return fmt::format("only the {} changes the buffer {}, so the trained models may differ in it",
                         warning.number == 0 ? "reference" : "candidate", text);
    case Kind::kStepsDiffer:
      return fmt::format("the reference has {} steps and the candidate {}; only the {} in common were compared",
                         counts.at(0), counts.at(1), counts.at(2));
    case Kind::kFewStatistics: return "most tensors have no statistics";
    case Kind::kOnlyReferenceSaved: return "only the reference has saved tensors, so none are compared exactly";
    case Kind::kOnlyCandidateSaved: return "only the candidate has saved tensors, so none are compared exactly";
    case Kind::kSkippedInOneRun:
      return fmt::format(
          "one run skipped step {} to lower its loss scale, so from there on updates are not compared and differences "
          "are larger; a lower init_scale avoids that",
          step);
    case Kind::kEndsAtSkippedStep:
      return fmt::format(
          "one run skipped step {} to lower its loss scale, so the comparison ends there; a lower init_scale avoids "
          "that",
          step);
    case Kind::kDrifted:
      return fmt::format(
          "by step {} the runs have drifted so far apart that only their losses and settings can be compared, though "
          "no single op is at fault",
          step);
    case Kind::kCommonCrash:
      return fmt::format("in step {}, each run {}", step, crash_text(crash, end.value_or(ProcessEnd{})));
    case Kind::kCommonReplicaDrift: return fmt::format("the replicas drift apart in both runs, from step {} on", step);
    case Kind::kLoneProcess:
      return fmt::format("only one of the runs has {}; {} of {} processes could be paired by rank", text, counts.at(0),
                         counts.at(1));
    case Kind::kOnlyStatistics:
      return "only statistics were compared, so a fault that leaves the extremes and the mean alone goes unseen";
    case Kind::kScalerOverflow:
      return fmt::format(
          "the candidate's gradients overflowed in step {}, so its loss scaler skipped an update that the reference "
          "made; nothing after that was judged. Start from a lower loss scale",
          step);
    case Kind::kStatisticsDrifted:
      return fmt::format(
          "the runs drift apart by degrees, and from step {} on statistics cannot tell a fault from rounding", step);
    case Kind::kDumpStepsDiffer:
      return fmt::format("steps in the reference: {}, in the candidate: {}, in both and compared: {}", counts.at(0),
                         counts.at(1), counts.at(2));
    case Kind::kFewOpsPaired:
      return "few ops could be paired: the runs need the same model, batch size and level of logging";

    case Kind::kDryRunRaised: return "the dry run ended with an exception, so the real peak may be higher";
    case Kind::kMemoryFiltered:
      return fmt::format(
          "the recording is filtered ({}), so a tensor that no recorded op uses may be missing or in the wrong "
          "category",
          text);
    case Kind::kPeakOfKeptSteps:
      return "steps were dropped to keep within --max-size, and the peak is of those that are left";
    case Kind::kFloat16Already:
      return "this run uses float16 already, which hides what it has lost; record one in float32 or bfloat16";

    case Kind::kNodesWithoutStack:
      return fmt::format(
          "{} of {} nodes have no call stack, because stacks were not being collected during their forward pass; run "
          "that under opscope.collect_stacks(), opscope.record() or `opscope run`",
          counts.at(0), counts.at(1));
    case Kind::kLossScaleIncluded: return fmt::format("gradients include the loss scale of {}", number);
    case Kind::kNanBornOutsideGraph:
      return "the harmful NaN was born outside this picture; `opscope diagnose` says where";
    case Kind::kInfBornOutsideGraph:
      return "the harmful Inf was born outside this picture; `opscope diagnose` says where";
    case Kind::kSimplified:
      return fmt::format("drawn with --detail {}{}; --module and --around show a part more closely", text,
                         counts.empty() ? "" : fmt::format(" --depth {}", counts.front()));
    case Kind::kOutlined:
      return "some nodes stand for many lines, or for whole calls of a model; an explicit --detail keeps those apart";
    case Kind::kFoldedForRoom:
      return "for lack of room, what repeats is drawn once, with the statistics of its first copy";
  }
  return text;
}

std::vector<std::string> warning_texts(const Warnings& warnings) {
  std::vector<std::string> texts(warnings.size());
  std::ranges::transform(warnings, texts.begin(), warning_text);
  return texts;
}

std::vector<std::string> fold_alike(const std::vector<std::string>& texts) {
  constexpr std::size_t kMostAlike = 2;
  const auto shape_of = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
    return text;
  };
  std::map<std::string, std::size_t> counts;
  for (const std::string& text : texts) ++counts[shape_of(text)];
  std::vector<std::string> kept;
  for (const std::string& text : texts) {
    std::size_t& count = counts[shape_of(text)];
    if (count > kMostAlike) {
      kept.push_back(fmt::format("{} (and {} more like this)", text, std::exchange(count, 0) - 1));
    } else if (count != 0) {
      kept.push_back(text);
    }
  }
  return kept;
}

std::string first_reason(const Warnings& warnings) {
  return warnings.empty() ? "" : ": " + warning_text(warnings.front());
}

}  // namespace opscope
