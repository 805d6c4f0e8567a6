#include "analysis/ranks/join.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace opscope {
namespace {

bool is_echo(const Finding& finding) { return finding.cause.id == "other_rank"; }

bool is_same_line(const OpPlace& a, const OpPlace& b) {
  return a.phase == b.phase && a.line() != nullptr && b.line() != nullptr && *a.line() == *b.line();
}

// Without a key, as between a send and a receive, the step has to do.
const SentFlaw* source_of(const Finding& echo, const std::vector<SentFlaw>& sent) {
  const SentFlaw* found = nullptr;
  for (const SentFlaw& flaw : sent) {
    const bool fits = flaw.key == echo.op.collective && (flaw.key || flaw.step == echo.op.step);
    if (fits && (found == nullptr || (!found->story && flaw.story))) found = &flaw;
  }
  return found;
}

// The sender's story, with the damage that it did on the other side.
Finding joined(Finding story, const Finding& echo) {
  story.path.push_back({static_cast<const OpPlace&>(echo.op), echo.tensor});
  story.path.insert(story.path.end(), echo.path.begin(), echo.path.end());
  story.omitted_ops += echo.omitted_ops;
  story.damage = echo.damage;
  story.damage_step = echo.damage_step;
  story.damage_rank = echo.damage_rank;
  story.damaged = echo.damaged;
  story.damaged_parameters = echo.damaged_parameters;
  story.step_was_skipped = echo.step_was_skipped;
  story.steps = echo.steps;
  return story;
}

void resolve_echoes(Diagnosis& whole) {
  std::vector<Finding> own;
  std::vector<Finding> received;
  std::vector<Finding> unexplained;
  for (Finding& finding : whole.findings) {
    const SentFlaw* const source = is_echo(finding) ? source_of(finding, whole.sent) : nullptr;
    if (source == nullptr) {
      (is_echo(finding) ? unexplained : own).push_back(std::move(finding));
    } else if (source->story) {
      received.push_back(joined(*source->story, finding));
    }
  }
  // The sender may have come to harm itself, and then tells the shorter story.
  std::ranges::move(received, std::back_inserter(own));
  whole.findings = std::move(own.empty() ? unexplained : own);
  whole.sent.clear();
}

void fold_ranks(std::vector<Finding>& findings) {
  constexpr std::size_t kMostFindings = 10;
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::tuple(finding.damage_step, finding.op.step, finding.op.phase == Phase::kInput);
  });
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    auto alike = std::ranges::find_if(kept, [&](const Finding& other) { return is_same_line(other.op, finding.op); });
    const std::uint64_t rank = finding.op.rank;
    if (alike == kept.end() && kept.size() == kMostFindings) continue;
    if (alike == kept.end()) alike = kept.insert(alike, std::move(finding));
    const auto place = std::ranges::lower_bound(alike->ranks, rank);
    if (place == alike->ranks.end() || *place != rank) alike->ranks.insert(place, rank);
  }
  findings = std::move(kept);
}

// Warnings that differ only in their numbers are one warning about many ranks.
void fold_warnings(std::vector<std::string>& warnings) {
  constexpr std::size_t kMostAlike = 2;
  const auto shape_of = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
    return text;
  };
  std::map<std::string, std::size_t> counts;
  for (const std::string& warning : warnings) ++counts[shape_of(warning)];
  std::vector<std::string> kept;
  for (std::string& warning : warnings) {
    std::size_t& count = counts[shape_of(warning)];
    if (count > kMostAlike) {
      kept.push_back(fmt::format("{} (and {} more like this)", warning, std::exchange(count, 0) - 1));
    } else if (count != 0) {
      kept.push_back(std::move(warning));
    }
  }
  warnings = std::move(kept);
}

}  // namespace

void merge_into(Diagnosis& whole, Diagnosis part) {
  std::ranges::move(part.findings, std::back_inserter(whole.findings));
  std::ranges::move(part.sent, std::back_inserter(whole.sent));
  const auto known_end = static_cast<std::ptrdiff_t>(whole.harmless.size());
  for (Harmless& harmless : part.harmless) {
    const auto says_the_same = [&](const Harmless& other) {
      return other.reason == harmless.reason && is_same_line(other.place, harmless.place);
    };
    if (std::none_of(whole.harmless.begin(), whole.harmless.begin() + known_end, says_the_same))
      whole.harmless.push_back(std::move(harmless));
  }
  merge_into(whole.flow, std::move(part.flow));
  for (std::string& warning : part.warnings) {
    if (std::ranges::count(whole.warnings, warning) == 0) whole.warnings.push_back(std::move(warning));
  }
  whole.processes += part.processes;
  whole.steps = std::max(whole.steps, part.steps);
  whole.ops += part.ops;
  whole.is_partial |= part.is_partial;
  whole.is_blind |= part.is_blind;
  // The others may have died of losing this one.
  if (part.crash && (!whole.crash || part.crash->unix_ns < whole.crash->unix_ns)) whole.crash = std::move(part.crash);
}

void conclude(Diagnosis& whole) {
  resolve_echoes(whole);
  if (whole.processes <= 1) return;
  fold_ranks(whole.findings);
  fold_warnings(whole.warnings);
  // The exception of a rank that was left waiting is a consequence.
  if (!whole.stall) return;
  std::erase_if(whole.flow.findings, [&](const FlowFinding& finding) {
    return finding.kind == FlowKind::kBackwardError &&
           std::ranges::count(whole.stall->waiting_ranks, finding.place.rank) != 0;
  });
}

}  // namespace opscope
