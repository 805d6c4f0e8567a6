#include "api/record_settings.h"

#include <fmt/core.h>

#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/op_pattern.h"
#include "base/run_variable.h"
#include "base/sizes.h"
#include "live/live.h"

namespace opscope {
namespace {

using nlohmann::json;

void for_each_field(auto& settings, const auto& visit) {
  visit("first_step", settings.selection.steps.first);
  visit("end_step", settings.selection.steps.end);
  visit("ops", settings.selection.ops.only);
  visit("skip_ops", settings.selection.ops.skip);
  visit("modules", settings.selection.modules.only);
  visit("skip_modules", settings.selection.modules.skip);
  visit("stop_on_nan", settings.stop_on_nan);
  visit("every", settings.every);
  visit("row_steps", settings.row_steps);
  visit("eager", settings.eager);
  visit("dry_run", settings.dry_run);
  visit("max_bytes", settings.max_bytes);
  visit("save_tensors", settings.save_tensors);
  visit("first_saved_step", settings.save_steps.first);
  visit("end_saved_step", settings.save_steps.end);
  visit("program", settings.program);
  visit("launch", settings.launch);
  visit("variables", settings.variables);
}

constexpr char kEscape = '+';  // pdsh takes % for its own

std::string escaped(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    const bool is_plain = std::isalnum(letter) != 0 || letter == '_';
    result += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("{}{:02x}", kEscape, letter);
  }
  return result;
}

std::string unescaped(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); at += text[at] == kEscape ? 3 : 1) {
    result +=
        text[at] == kEscape ? static_cast<char>(std::stoi(std::string(text.substr(at + 1, 2)), nullptr, 16)) : text[at];
  }
  return result;
}

}  // namespace

std::uint64_t parse_max_size(std::string_view text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes < 100'000)
    throw Error("a recording needs at least 100kB, and " + std::string(text) + " is " + size_text(bytes));
  return bytes;
}

void check_saving(const RecordSettings& settings) {
  const std::vector<OpPattern> patterns(settings.save_tensors.begin(), settings.save_tensors.end());
  if (patterns.empty() && !settings.save_steps.is_everything())
    throw Error("steps to save tensors in are given, but no pattern that says which");
}

void check_vlog_levels(std::string_view text) { live::parse_vlog_levels(text); }

std::string to_variable(const RecordSettings& settings) {
  // A path need not be UTF-8, so it goes as a list of bytes.
  const std::string& folder = settings.folder.native();
  json object{{"folder", std::vector<unsigned char>(folder.begin(), folder.end())}};
  for_each_field(settings, [&](const char* key, const auto& field) { object[key] = field; });
  return (settings.dry_run ? "dry" : "") + escaped(object.dump(-1, ' ', true, json::error_handler_t::replace));
}

RecordSettings record_settings_from_variable(std::string_view text) {
  try {
    const json object = json::parse(unescaped(text.substr(text.starts_with("dry") ? 3 : 0)));
    const auto folder = object.at("folder").get<std::vector<unsigned char>>();
    RecordSettings settings{.folder = std::string(folder.begin(), folder.end())};
    for_each_field(settings, [&](const char* key, auto& field) { object.at(key).get_to(field); });
    return settings;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} was not set by this version of `opscope run`: {}", kRunVariable, error.what()));
  }
}

}  // namespace opscope
