#include "base/selection.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"

namespace opscope {
namespace {

bool parse_step(std::string_view text, std::uint64_t& step) {
  step = parse_number<std::uint64_t>(text).value_or(StepRange::kOpenEnd);
  return step != StepRange::kOpenEnd;
}

bool any_match(const std::vector<std::string>& patterns, const std::vector<std::string>& names) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(names,
                               [&](const std::string& name) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; });
  });
}

bool admits(const NameFilter& filter, const std::vector<std::string>& names) {
  return (filter.only.empty() || any_match(filter.only, names)) && !any_match(filter.skip, names);
}

std::string_view without_namespace(std::string_view name) {
  const auto colons = name.find("::");
  return colons == std::string_view::npos ? name : name.substr(colons + 2);
}

std::string_view without_overload(std::string_view name) { return name.substr(0, name.find('.')); }

}  // namespace

StepRange StepRange::parse(std::string_view text) {
  StepRange range;
  bool valid = false;
  if (const auto colon = text.find(':'); colon == std::string_view::npos) {
    valid = parse_step(text, range.first);
    range.end = range.first + 1;
  } else {
    const auto before = text.substr(0, colon);
    const auto after = text.substr(colon + 1);
    valid = (before.empty() || parse_step(before, range.first)) && (after.empty() || parse_step(after, range.end));
  }
  if (!valid) throw Error(fmt::format("'{}' is not a range of steps; write 7, 10:20, 10: or :20", text));
  if (range.first >= range.end) {
    throw Error(fmt::format("the range of steps '{}' is empty; its end is excluded, as in a Python slice", text));
  }
  return range;
}

std::string StepRange::text() const {
  return end == kOpenEnd ? fmt::format("{}:", first) : fmt::format("{}:{}", first, end);
}

bool NameFilter::admits_op(std::string_view name) const {
  return is_everything() || admits(*this, {std::string(name), std::string(without_overload(name)),
                                           std::string(without_namespace(name)), std::string(short_op_name(name))});
}

bool NameFilter::admits_module(std::string_view path, std::string_view root_type) const {
  if (is_everything()) return true;
  std::vector<std::string> paths;
  if (!root_type.empty()) paths.emplace_back(root_type);
  while (!path.empty()) {
    paths.emplace_back(path);
    const auto dot = path.rfind('.');
    path = path.substr(0, dot == std::string_view::npos ? 0 : dot);
  }
  return admits(*this, paths);
}

std::string_view short_op_name(std::string_view name) { return without_overload(without_namespace(name)); }

}  // namespace opscope
