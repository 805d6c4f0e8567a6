#include "analysis/compare_runs/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "analysis/compare/expect/tolerances.h"
#include "base/strings.h"
#include "trace/trace.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace {

constexpr std::string_view kOptimizer = "Optimizer.";

using Setting = std::optional<std::string_view>;

bool is_setting(std::string_view key) {
  constexpr std::string_view kIncidental[] = {"Environment.SLURM_JOB_ID", "Environment.TORCHELASTIC_RESTART_COUNT"};
  constexpr std::string_view kPrefixes[] = {"Version.",           "Settings.",         kOptimizer,
                                            "Environment.",       "CUDA.used",         "CUDA.device",
                                            "Host.cpu",           "Run.git_commit",    "Dataloader.batch_size",
                                            "Dataloader.workers", "Dataloader.sampler"};
  return std::ranges::count(kIncidental, key) == 0 &&
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return key.starts_with(prefix); });
}

// Of "0.1", "True" or "(0.9, 0.999)". Nothing if it has other words.
std::optional<std::vector<double>> numbers_in(std::string_view text) {
  if (text == "True") return std::vector{1.0};
  std::vector<double> numbers;
  for (std::size_t at = 0; (at = text.find_first_not_of("(), ", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), numbers.emplace_back());
    if (error != std::errc{}) return std::nullopt;
    at = static_cast<std::size_t>(end - text.data());
  }
  return numbers;
}

bool are_equal(std::string_view key, Setting a, Setting b) {
  if (a == b) return true;
  // A library's version is noted only if the program imports it.
  if (key.starts_with("Version.")) return !a || !b;
  const auto is_off = [](Setting value) { return !value || is_one_of(*value, {"False", "None"}); };
  if (is_off(a) && is_off(b)) return true;
  if (!key.starts_with(kOptimizer)) return false;
  // These two are not noted if they are tensors.
  if ((!a || !b) && (key.ends_with(".lr") || key.ends_with(".betas"))) return true;
  const auto ours = numbers_in(a.value_or("0"));
  const auto theirs = numbers_in(b.value_or("0"));
  return ours && theirs && std::ranges::equal(*ours, *theirs, [](double x, double y) {
           return std::abs(x - y) <= kSameNumber * std::abs(y);
         });
}

std::vector<Contrast> contrast(const Vitals& theirs, const Vitals& ours) {
  std::set<std::string_view> keys;
  for (const Vitals* vitals : {&theirs, &ours}) {
    for (const auto& [key, value] : *vitals) keys.insert(key);
  }
  const auto value_in = [](const Vitals& vitals, std::string_view key) {
    const auto found = vitals.find(key);
    return found == vitals.end() ? std::nullopt : Setting(found->second);
  };
  std::vector<Contrast> contrasts;
  for (const std::string_view key : keys) {
    const Setting a = value_in(theirs, key);
    const Setting b = value_in(ours, key);
    if (is_setting(key) && !are_equal(key, a, b))
      contrasts.push_back({std::string(key), std::string(a.value_or("not set")), std::string(b.value_or("not set"))});
  }
  return contrasts;
}

std::string prefix_of_optimizer(std::size_t number) {
  return number == 1 ? std::string(kOptimizer) : fmt::format("{}{}.", kOptimizer, number);
}

// Removes its settings, and returns them under the keys of the first optimizer.
Vitals take_optimizer(Vitals& vitals, std::size_t number) {
  const std::string prefix = prefix_of_optimizer(number);
  Vitals settings;
  std::erase_if(vitals, [&](const auto& entry) {
    const bool is_own = entry.first.starts_with(prefix) && entry.first.find('.', prefix.size()) == std::string::npos;
    if (is_own) settings[std::string(kOptimizer) + entry.first.substr(prefix.size())] = entry.second;
    return is_own;
  });
  return settings;
}

// A resume builds its optimizer again.
Vitals without_repeated_optimizers(Vitals vitals) {
  std::vector<Vitals> distinct;
  for (std::size_t number = 1; vitals.contains(prefix_of_optimizer(number) + "type"); ++number) {
    Vitals settings = take_optimizer(vitals, number);
    if (std::ranges::none_of(distinct, [&](const Vitals& known) { return contrast(known, settings).empty(); }))
      distinct.push_back(std::move(settings));
  }
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    for (const auto& [key, value] : distinct[i])
      vitals[prefix_of_optimizer(i + 1) + key.substr(kOptimizer.size())] = value;
  }
  return vitals;
}

}  // namespace

Tf32 tf32_of(const Trace& trace) {
  Vitals vitals = read_vitals_file(trace.folder).vitals;
  return {vitals["Settings.tf32_matmul"] == "True", vitals["Settings.tf32_cudnn"] == "True"};
}

std::vector<Contrast> differing_settings(const Trace& reference, const Trace& candidate) {
  const auto [theirs, their_damage] = read_vitals_file(reference.folder);
  const auto [ours, our_damage] = read_vitals_file(candidate.folder);
  // What a damaged file has lost would look like a difference.
  if (theirs.empty() || ours.empty() || !their_damage.empty() || !our_damage.empty()) return {};
  return contrast(without_repeated_optimizers(theirs), without_repeated_optimizers(ours));
}

}  // namespace opscope
