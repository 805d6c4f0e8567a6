#include "analysis/diagnose/join.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "analysis/flow/gradient_flow.h"

namespace opscope {
namespace {

bool is_echo(const Finding& finding) { return finding.as<HarmfulNonFinite>().cause.kind == NonFiniteCause::kOtherRank; }

bool is_same_place(const OpPlace& a, const OpPlace& b) { return a.phase == b.phase && is_same_line(a, b); }

// Without a key, as between a send and a receive, the step has to do.
const SentNonFinite* source_of(const Finding& echo, const std::vector<SentNonFinite>& sent) {
  const SentNonFinite* found = nullptr;
  for (const SentNonFinite& one : sent) {
    const bool fits = one.key == echo.op.collective && (one.key || one.step == echo.op.step);
    if (fits && (found == nullptr || (!found->story && one.story))) found = &one;
  }
  return found;
}

// The sender's story, with the damage that it did on the other side.
Finding joined(Finding sent, const Finding& received) {
  HarmfulNonFinite& story = sent.as<HarmfulNonFinite>();
  const HarmfulNonFinite& echo = received.as<HarmfulNonFinite>();
  story.path.push_back({static_cast<const OpPlace&>(received.op), echo.tensor});
  story.path.insert(story.path.end(), echo.path.begin(), echo.path.end());
  story.omitted_ops += echo.omitted_ops;
  story.damage = echo.damage;
  story.damage_step = echo.damage_step;
  story.damage_rank = echo.damage_rank;
  story.damaged = echo.damaged;
  story.damaged_parameters = echo.damaged_parameters;
  story.step_was_skipped = echo.step_was_skipped;
  story.steps = echo.steps;
  return sent;
}

void resolve_echoes(Diagnosis& whole) {
  std::vector<Finding> own;
  std::vector<Finding> received;
  std::vector<Finding> unexplained;
  for (Finding& finding : whole.findings) {
    const SentNonFinite* const source = is_echo(finding) ? source_of(finding, whole.sent) : nullptr;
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

bool is_watched(const Finding& finding) {
  return finding.as<HarmfulNonFinite>().cause.kind == NonFiniteCause::kWatched;
}

void fold_ranks(std::vector<Finding>& findings) {
  constexpr std::size_t kMostFindings = 10;
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const HarmfulNonFinite& harm = finding.as<HarmfulNonFinite>();
    // One rank's loss reaches the gradients of all.
    const bool is_echo_of_loss = is_watched(finding) && harm.damage != DamageKind::kLoss;
    return std::tuple(harm.damage_step, finding.op.step, finding.op.phase == Phase::kInput || is_echo_of_loss);
  });
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    auto alike = std::ranges::find_if(kept, [&](const Finding& other) {
      return is_same_place(other.op, finding.op) || (is_watched(other) && is_watched(finding));
    });
    const std::uint64_t rank = finding.op.rank;
    if (alike == kept.end() && kept.size() == kMostFindings) continue;
    if (alike == kept.end()) alike = kept.insert(alike, std::move(finding));
    std::vector<std::uint64_t>& ranks = alike->as<HarmfulNonFinite>().ranks;
    const auto place = std::ranges::lower_bound(ranks, rank);
    if (place == ranks.end() || *place != rank) ranks.insert(place, rank);
  }
  findings = std::move(kept);
}

// Takes out those of other kinds, which come later.
std::vector<Finding> split_off_others(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, &Finding::kind);
  const auto first = std::ranges::upper_bound(findings, FindingKind::kNonFinite, {}, &Finding::kind);
  std::vector<Finding> others(std::make_move_iterator(first), std::make_move_iterator(findings.end()));
  findings.erase(first, findings.end());
  return others;
}

}  // namespace

void narrow(Diagnosis& diagnosis, Warning warning) {
  diagnosis.warnings.push_back(std::move(warning));
  diagnosis.is_partial = true;
}

void merge_into(Diagnosis& whole, Diagnosis part) {
  for (Finding& finding : part.findings) {
    const auto says_the_same = [&](const Finding& other) { return repeats(other, finding); };
    if (finding.kind() == FindingKind::kNonFinite || std::ranges::none_of(whole.findings, says_the_same))
      whole.findings.push_back(std::move(finding));
  }
  for (Finding& suspicion : part.suspicions) {
    if (std::ranges::none_of(whole.suspicions, [&](const Finding& other) { return repeats(other, suspicion); }))
      whole.suspicions.push_back(std::move(suspicion));
  }
  std::ranges::move(part.sent, std::back_inserter(whole.sent));
  std::ranges::move(part.bad_steps, std::back_inserter(whole.bad_steps));
  whole.observation = std::max(whole.observation, part.observation);
  const auto known_end = static_cast<std::ptrdiff_t>(whole.harmless.size());
  for (Harmless& harmless : part.harmless) {
    const auto says_the_same = [&](const Harmless& other) {
      return other.reason == harmless.reason && is_same_place(other.place, harmless.place);
    };
    if (std::none_of(whole.harmless.begin(), whole.harmless.begin() + known_end, says_the_same))
      whole.harmless.push_back(std::move(harmless));
  }
  for (IdleParameters& idle : part.idle) {
    if (std::ranges::count(whole.idle, idle.names, &IdleParameters::names) == 0) whole.idle.push_back(std::move(idle));
  }
  merge_into(whole.warnings, part.warnings);
  whole.processes += part.processes;
  whole.steps = std::max(whole.steps, part.steps);
  whole.ops += part.ops;
  whole.is_partial |= part.is_partial;
  whole.is_blind |= part.is_blind;
  // The others may have died of losing this one.
  if (part.crash && (!whole.crash || part.crash->as<Crash>().unix_ns < whole.crash->as<Crash>().unix_ns))
    whole.crash = std::move(part.crash);
}

void conclude(Diagnosis& whole, std::optional<Finding> missed_collective) {
  std::vector<Finding> others = split_off_others(whole.findings);
  resolve_echoes(whole);
  if (whole.processes > 1) fold_ranks(whole.findings);
  if (missed_collective) {
    // The exception of a rank that was left waiting is a consequence.
    const auto& waiting = missed_collective->as<MissedCollective>().waiting_ranks;
    std::erase_if(others, [&](const Finding& finding) {
      return finding.kind() == FindingKind::kBackwardError && std::ranges::count(waiting, finding.op.rank) != 0;
    });
    whole.findings.push_back(*std::move(missed_collective));
  }
  const bool has_backward_error = std::ranges::count(others, FindingKind::kBackwardError, &Finding::kind) != 0;
  if (whole.crash && whole.findings.empty() && !has_backward_error) whole.findings.push_back(*whole.crash);
  std::ranges::move(others, std::back_inserter(whole.findings));
}

}  // namespace opscope
