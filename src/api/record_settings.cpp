#include "api/record_settings.h"

#include <fmt/format.h>

#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/op_pattern.h"
#include "base/run_variable.h"
#include "base/sizes.h"
#include "base/utf8.h"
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
  visit("watch", settings.watch);
  visit("invocation", settings.invocation);
  visit("twin", settings.replay.twin);
  visit("block", settings.replay.block);
  visit("attempt", settings.replay.attempt);
  std::apply([&, place = 0](auto&... field) mutable { (visit(fmt::format("bad{}", place++).c_str(), field), ...); },
             BadStep::fields(settings.replay.bad));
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

void check_watching(const RecordSettings& settings) {
  if (!settings.watch) return;
  if (settings.dry_run) throw Error("a dry run has no values to watch; choose one of the two");
  if (!describe_filters(settings).empty() || !settings.save_tensors.empty())
    throw Error("watching observes no op, so it takes no choice of steps, ops, modules or tensors");
}

std::string describe_filters(const RecordSettings& settings) {
  const Selection& selection = settings.selection;
  std::vector<std::string> parts;
  if (settings.every > 1) {
    parts.push_back(fmt::format("steps {}:{}", selection.steps.text(), settings.every));
  } else if (!selection.steps.is_everything()) {
    parts.push_back("steps " + selection.steps.text());
  }
  for (const auto& [name, patterns] : {std::pair{"ops", &selection.ops.only},
                                       {"not ops", &selection.ops.skip},
                                       {"modules", &selection.modules.only},
                                       {"not modules", &selection.modules.skip}}) {
    if (!patterns->empty()) parts.push_back(fmt::format("{} {}", name, fmt::join(*patterns, ", ")));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

std::string to_variable(const RecordSettings& settings) {
  json object{{"folder", bytes_of_text(settings.folder.native())},
              {"source", bytes_of_text(settings.replay.source.native())}};
  for_each_field(settings, [&](const char* key, const auto& field) { object[key] = field; });
  const char* const mode = settings.dry_run ? "dry" : settings.replay.source.empty() ? "" : "replay";
  return mode + escaped(object.dump(-1, ' ', true, json::error_handler_t::replace));
}

RecordSettings record_settings_from_variable(std::string_view text) {
  try {
    const json object = json::parse(unescaped(text.substr(text.find(kEscape))));
    RecordSettings settings{.folder = text_of_bytes(object.at("folder")),
                            .replay{.source = text_of_bytes(object.at("source"))}};
    for_each_field(settings, [&](const char* key, auto& field) { object.at(key).get_to(field); });
    return settings;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} was not set by this version of `opscope run`: {}", kRunVariable, error.what()));
  }
}

}  // namespace opscope
