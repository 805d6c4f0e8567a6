#include "analysis/compare_runs/settings.h"

#include <algorithm>
#include <set>

#include "trace/trace.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace {

bool is_setting(std::string_view key) {
  constexpr std::string_view kIncidental[] = {"Environment.SLURM_JOB_ID", "Environment.TORCHELASTIC_RESTART_COUNT"};
  constexpr std::string_view kPrefixes[] = {"Version.",           "Settings.",         "Optimizer.",
                                            "Environment.",       "CUDA.used",         "CUDA.device",
                                            "Host.cpu",           "Run.git_commit",    "Dataloader.batch_size",
                                            "Dataloader.workers", "Dataloader.sampler"};
  return std::ranges::count(kIncidental, key) == 0 &&
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return key.starts_with(prefix); });
}

}  // namespace

std::vector<Contrast> differing_settings(const Trace& reference, const Trace& candidate) {
  const auto [theirs, their_damage] = read_vitals_file(reference.folder);
  const auto [ours, our_damage] = read_vitals_file(candidate.folder);
  // What a damaged file has lost would look like a difference.
  if (theirs.empty() || ours.empty() || !their_damage.empty() || !our_damage.empty()) return {};
  std::set<std::string_view> keys;
  for (const Vitals* vitals : {&theirs, &ours}) {
    for (const auto& [key, value] : *vitals) keys.insert(key);
  }
  const auto value_in = [](const Vitals& vitals, std::string_view key) {
    const auto found = vitals.find(key);
    return found == vitals.end() ? "not set" : found->second;
  };
  std::vector<Contrast> contrasts;
  for (const std::string_view key : keys) {
    Contrast contrast{std::string(key), value_in(theirs, key), value_in(ours, key)};
    if (is_setting(key) && contrast.reference != contrast.candidate) contrasts.push_back(std::move(contrast));
  }
  return contrasts;
}

}  // namespace opscope
