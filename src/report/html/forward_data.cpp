#include <fmt/core.h>

#include <algorithm>

#include "report/html/sections.h"
#include "report/text.h"
#include "report/thinning.h"

namespace opscope::html {
namespace {

constexpr std::size_t kMostForwardPoints = 2000;
constexpr std::size_t kLongestModuleName = 120;

std::string module_name(std::string_view path) { return shortened(printable(path), kLongestModuleName); }

Json module_rows(const ForwardPass& pass) {
  const auto score = [&](std::size_t i) { return i == pass.first_apart ? std::nan("") : pass.modules[i].error; };
  Json rows = Json::array();
  for (const std::size_t i : highest_of_stretches(pass.modules.size(), kMostForwardPoints, score)) {
    const ModuleError& one = pass.modules[i];
    rows.push_back({i, module_name(one.module), module_name(one.reference_module), brief(one.error),
                    brief(one.expected), i == pass.first_apart});
  }
  return packed({"position", "module", "reference_module", "error", "expected", "is_finding"}, std::move(rows));
}

Json token_rows(TokenProfile profile) {
  auto& errors = profile.errors;
  std::ranges::sort(errors, {}, [](const auto& one) { return std::pair(one.first.position, one.first.sequence); });
  const auto score = [&](std::size_t i) { return errors[i].second; };
  Json rows = Json::array();
  for (const std::size_t i : highest_of_stretches(errors.size(), kMostForwardPoints, score)) {
    const auto [place, error] = errors[i];
    rows.push_back({place.position, place.sequence, brief(error), brief(profile.expected)});
  }
  return packed({"position", "sequence", "error", "expected"}, std::move(rows));
}

}  // namespace

Json forward_data(const ForwardPass& pass) {
  const bool is_thinned = std::max(pass.modules.size(), pass.profile.errors.size()) > kMostForwardPoints;
  return {{"step", pass.step},
          {"modules", module_rows(pass)},
          {"tokens", token_rows(pass.profile)},
          {"token_module", module_name(pass.profile.module)},
          {"note", is_thinned ? fmt::format("Beyond {} points, a chart has the highest of each stretch.",
                                            with_commas(kMostForwardPoints))
                              : ""}};
}

}  // namespace opscope::html
