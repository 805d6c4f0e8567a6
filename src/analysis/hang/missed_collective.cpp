#include "analysis/hang/missed_collective.h"

#include <algorithm>
#include <set>

#include "base/strings.h"
#include "ops/op_meaning.h"

namespace opscope {
namespace {

using Call = RankTail::Call;

// Ranks are seldom at the same place, so a job that runs, or was interrupted, must have waited this long.
constexpr std::uint64_t kPatienceNs = 5'000'000'000;

struct Member {
  const RankTail* tail;
  const RankTail::Group* group;  // null if it has made no call

  std::uint64_t reached() const { return group == nullptr ? 0 : group->calls.back().sequence; }

  const Call* call(std::uint64_t sequence) const {
    if (group == nullptr) return nullptr;
    const auto found = std::ranges::lower_bound(group->calls, sequence, {}, &Call::sequence);
    return found != group->calls.end() && found->sequence == sequence ? &*found : nullptr;
  }

  // Whether this call has followed the one before it earlier in the job, too.
  bool is_habit(std::uint64_t sequence) const {
    const auto are_alike = [&](std::uint64_t a, std::uint64_t b) {
      return call(a) != nullptr && call(b) != nullptr && call(a)->place == call(b)->place &&
             call(a)->elements == call(b)->elements;
    };
    for (std::uint64_t earlier = sequence - 1; earlier > 1 && call(earlier) != nullptr; --earlier) {
      if (are_alike(earlier, sequence) && are_alike(earlier - 1, sequence - 1)) return true;
    }
    return false;
  }
};

struct Group {
  std::string name;
  std::uint32_t size = 0;
  std::vector<Member> members;
};

std::vector<Group> groups_of(std::span<const RankTail> tails) {
  std::map<std::string_view, Group> by_name;
  for (const RankTail& tail : tails) {
    for (const auto& [name, group] : tail.groups) {
      by_name.try_emplace(name, Group{name, group.size})
          .first->second.members.push_back({&tail, group.calls.empty() ? nullptr : &group});
    }
  }
  std::vector<Group> groups;
  for (auto& [name, group] : by_name) {
    // Only of a group of all ranks is it known who belongs to it before they have used it.
    const bool has_all = group.size == tails.back().rank + 1 && tails.size() == group.size;
    for (const RankTail& tail : has_all ? tails : std::span<const RankTail>()) {
      if (!tail.groups.contains(group.name) && !tail.has_dropped_steps) group.members.push_back({&tail, nullptr});
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

bool is_incompatible(const Call& a, const Call& b) {
  if (a.place->name == b.place->name && a.elements == b.elements) return false;
  const OpMeaning one = meaning_of(a.place->name);
  const OpMeaning other = meaning_of(b.place->name);
  if (one.name != other.name) return one.has(kFunctional) == other.has(kFunctional);
  return one.has(kSameSizeOnAllRanks) && a.elements != b.elements;
}

bool is_on_other_line(const Call& a, const Call& b) {
  const SourceFrame* const one = a.place->line();
  const SourceFrame* const other = b.place->line();
  return one != nullptr && other != nullptr && one->source != other->source;
}

OpPlace place_of(const Call& call) {
  OpPlace place = *call.place;
  place.step = call.step;
  return place;
}

// Those that agree with most others are taken to be right, and in a tie those that keep to their habit, and then
// those that came furthest.
std::optional<Finding> mismatch_at(const Group& group, std::uint64_t sequence,
                                   bool (*differ)(const Call&, const Call&)) {
  std::vector<std::vector<Member>> camps;
  for (const Member& member : group.members) {
    const Call* const call = member.call(sequence);
    if (call == nullptr) continue;
    const auto camp =
        std::ranges::find_if(camps, [&](const auto& known) { return !differ(*known.front().call(sequence), *call); });
    (camp == camps.end() ? camps.emplace_back() : *camp).push_back(member);
  }
  if (camps.size() < 2) return std::nullopt;
  std::ranges::stable_sort(camps, std::greater(), [&](const auto& camp) {
    return std::tuple(camp.size(), camp.front().is_habit(sequence), camp.front().reached(),
                      ~camp.front().call(sequence)->step);
  });
  const Call& usual = *camps[0].front().call(sequence);
  const Call& odd = *camps[1].front().call(sequence);
  MissedCollective missed{.cause = HangCause::kOtherCall,
                          .collective = place_of(usual),
                          .key = {group.name, sequence, group.size},
                          .late_elements = odd.elements,
                          .waiting_elements = usual.elements};
  for (const Member& member : camps[0]) missed.waiting_ranks.push_back(member.tail->rank);
  for (const Member& member : camps[1]) missed.late_ranks.push_back(member.tail->rank);
  return Finding{{place_of(odd)}, std::move(missed)};
}

std::uint64_t fewest_calls(const Group& group) {
  return std::ranges::min(group.members, {}, &Member::reached).reached();
}

// Ranks may call one collective from different lines. That is suspect only if it has lasted to the end.
std::optional<Finding> find_mismatch(const Group& group) {
  const std::uint64_t last = fewest_calls(group);
  std::uint64_t first = last + 1;
  for (const Member& member : group.members) {
    if (member.group != nullptr) first = std::min(first, member.group->calls.front().sequence);
  }
  constexpr std::uint64_t kMostCallsBack = 512;
  for (std::uint64_t back = std::min(last + 1 - first, kMostCallsBack); back > 0; --back) {
    if (auto finding = mismatch_at(group, last + 1 - back, is_incompatible)) return finding;
  }
  return std::nullopt;
}

// A rank that skips a collective is matched with the others' next ones, and falls behind only later.
std::optional<Finding> find_skip(const Group& group) {
  std::optional<Finding> earliest;
  for (std::uint64_t sequence = fewest_calls(group); sequence != 0; --sequence) {
    auto finding = mismatch_at(group, sequence, is_on_other_line);
    if (!finding) break;
    earliest = std::move(finding);
  }
  return earliest;
}

bool needs_patience(const ProcessEnd& end) {
  const bool was_signalled = end.state == RunState::kSignal && !is_one_of(end.signal, {"SIGKILL", "SIGSEGV"});
  return end.state == RunState::kRunning || was_signalled || end.was_interrupted_by_keyboard();
}

bool has_waited(const RankTail& tail, const Call& call) {
  return !needs_patience(tail.end) || tail.end_ns.value_or(0) > call.time_ns + kPatienceNs;
}

struct Lag {
  const Group* group;
  Finding finding;
};

std::optional<Lag> find_lag(const Group& group) {
  const Member late = std::ranges::min(group.members, {}, &Member::reached);
  MissedCollective missed{.key{group.name, late.reached() + 1, group.size}, .late_end = late.tail->end};
  bool is_evident = !needs_patience(late.tail->end);
  for (const Member& member : group.members) {
    if (member.reached() == late.reached()) missed.late_ranks.push_back(member.tail->rank);
    const Call* const call = member.call(missed.key.sequence);
    if (call == nullptr) continue;
    if (missed.waiting_ranks.empty()) missed.collective = place_of(*call);
    missed.waiting_ranks.push_back(member.tail->rank);
    is_evident |= has_waited(*member.tail, *call);
  }
  if (missed.waiting_ranks.empty() || !is_evident) return std::nullopt;
  std::ranges::sort(missed.late_ranks);
  if (!late.tail->stall || !late.tail->stall->queued.contains(group.name))
    return Lag{&group, {{late.tail->last_op}, std::move(missed)}};
  missed.cause = HangCause::kQueued;
  return Lag{&group, {{place_of(late.tail->stall->queued.at(group.name))}, std::move(missed)}};
}

// Every member's device has begun the same call, and none has come further.
std::optional<Finding> find_incomplete(const Group& group) {
  const auto stands_in_it = [&](const Member& member) {
    const auto& stall = member.tail->stall;
    return stall && stall->group == group.name && member.reached() == group.members.front().reached();
  };
  const auto has_stood_long = [](const Member& member) {
    return has_waited(*member.tail, {.time_ns = member.tail->stall.value_or(RankTail::Stall{}).time_ns});
  };
  if (group.members.size() != group.size || !std::ranges::all_of(group.members, stands_in_it) ||
      std::ranges::none_of(group.members, has_stood_long))
    return std::nullopt;
  const Call& call = group.members.front().group->calls.back();
  MissedCollective missed{
      .cause = HangCause::kIncomplete, .collective = place_of(call), .key = {group.name, call.sequence, group.size}};
  for (const Member& member : group.members) missed.waiting_ranks.push_back(member.tail->rank);
  return Finding{{place_of(call)}, std::move(missed)};
}

const Call* call_of_stall(const RankTail& tail) {
  const auto group = tail.stall ? tail.groups.find(tail.stall->group) : tail.groups.end();
  return group == tail.groups.end() || group->second.calls.empty() ? nullptr : &group->second.calls.back();
}

}  // namespace

std::optional<Finding> find_missed_collective(std::span<const RankTail> tails) {
  const auto has_state = [](RunState state) {
    return [state](const RankTail& tail) { return tail.end.state == state; };
  };
  if (tails.size() < 2 || std::ranges::all_of(tails, has_state(RunState::kFinished)) ||
      std::ranges::any_of(tails, has_state(RunState::kStoppedOnNan)) ||
      std::ranges::any_of(tails, has_state(RunState::kRecorderFailed)) ||
      std::ranges::all_of(tails, has_state(RunState::kUnknown))) {
    return std::nullopt;
  }
  const std::vector<Group> groups = groups_of(tails);
  std::vector<Lag> lags;
  std::set<std::uint64_t> waiting;
  for (const Group& group : groups) {
    if (auto finding = find_mismatch(group)) return finding;
    if (auto lag = find_lag(group)) {
      const auto& ranks = lag->finding.as<MissedCollective>().waiting_ranks;
      waiting.insert(ranks.begin(), ranks.end());
      lags.push_back(std::move(*lag));
    }
  }
  for (const Group& group : groups) {
    if (auto finding = find_incomplete(group)) return finding;
  }
  if (lags.empty()) return std::nullopt;
  // A rank that is late in one group may only be waiting in another.
  const auto root = std::ranges::find_if(lags, [&](const Lag& lag) { return !waiting.contains(lag.finding.op.rank); });
  if (root != lags.end()) return find_skip(*root->group).value_or(root->finding);
  Finding& finding = lags.front().finding;
  auto& missed = finding.as<MissedCollective>();
  // The place of a rank that has gone on queueing is the call in which its device stands.
  const auto tail = std::ranges::find(tails, finding.op.rank, &RankTail::rank);
  if (const Call* const call = tail != tails.end() ? call_of_stall(*tail) : nullptr) finding.op = {place_of(*call)};
  missed.cause = HangCause::kDeadlock;
  return finding;
}

}  // namespace opscope
