#include "cli/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <ranges>
#include <utility>

#include "api/diagnose.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/suggest.h"

namespace opscope::cli {
namespace {

template <class Number>
Parser::Taker number_taker(std::optional<Number>& target, const std::string& names, const char* kind) {
  return [&target, names, kind](const std::string& text) {
    target = parse_number<Number>(text);
    if (!target) throw Error(fmt::format("{} takes {}, not '{}'", names, kind, text));
  };
}

}  // namespace

Parser::Parser(const std::string& command, const std::string& description, const std::string& examples)
    : app_(std::make_unique<CLI::App>(description + "\n", "opscope " + command)) {
  app_->footer("Examples:\n" + examples);
  app_->get_formatter()->column_width(32);
}

Parser::~Parser() = default;

void Parser::positional(const std::string& name, std::string& target, const std::string& help) {
  app_->add_option(name, target, help)->required()->type_name("");
}

void Parser::positional(const std::string& name, std::optional<std::string>& target, const std::string& help) {
  app_->add_option_function<std::string>(
          name, [&target](const std::string& text) { target = text; }, help)
      ->type_name("");
}

void Parser::flag(const std::string& names, bool& target, const std::string& help) {
  app_->add_flag(names, target, help);
}

void Parser::exclusive(const std::string& first, const std::string& second) {
  app_->get_option(first)->excludes(app_->get_option(second));
}

void Parser::option(const std::string& names, const std::string& value, const Taker& take, const std::string& help) {
  const auto take_all = [take](const CLI::results_t& results) {
    for (const std::string& text : results) take(text);
    return true;
  };
  app_->add_option(names, take_all, help)->type_name(value)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Parser::option(const std::string& names, const std::string& value, std::string& target, const std::string& help) {
  option(names, value, [&target](const std::string& text) { target = text; }, help);
}

void Parser::option(const std::string& names, const std::string& value, std::optional<std::uint64_t>& target,
                    const std::string& help) {
  option(names, value, number_taker(target, names, "a whole number from 0 up"), help);
}

void Parser::option(const std::string& names, const std::string& value, std::optional<double>& target,
                    const std::string& help) {
  option(names, value, number_taker(target, names, "a number"), help);
}

void Parser::steps_option(StepRange& steps, const std::string& verb) {
  option(
      "--steps", "RANGE", [&steps](const std::string& text) { steps = StepRange::parse(text); },
      verb + " only these steps, counted from 0: 7, 10:20, 10: or :20");
}

void Parser::ignore_option(std::vector<std::string>& kinds) {
  const auto take = [&kinds](const std::string& text) {
    for (const auto word : std::views::split(text, ',')) check_ignorable(kinds.emplace_back(word.begin(), word.end()));
  };
  option("--ignore", "KIND", take, "Say nothing of findings or suspicions of this kind, such as same_batch");
}

void Parser::selection_options(Selection& selection, const std::string& verb) {
  const auto appender = [](std::vector<std::string>& patterns) {
    return [&patterns](const std::string& pattern) { patterns.push_back(pattern); };
  };
  steps_option(selection.steps, verb);
  option("--op", "PATTERN", appender(selection.ops.only), verb + " only these ops, such as 'mm' or '*norm*'");
  option("--skip-op", "PATTERN", appender(selection.ops.skip), "Leave these ops out");
  option("--module", "PATTERN", appender(selection.modules.only),
         verb + " only within these modules, such as 'layers.3'");
  option("--skip-module", "PATTERN", appender(selection.modules.skip), "Leave these modules out");
}

void Parser::refuse_option(const std::string& word) const {
  const std::string name = word.substr(0, word.find('='));
  std::vector<std::string> known;
  for (const CLI::Option* option : std::as_const(*app_).get_options()) {
    for (const std::string& long_name : option->get_lnames()) known.push_back("--" + long_name);
  }
  const std::string& command = app_->get_name();
  const std::string hint =
      suggest(name, std::vector<std::string_view>(known.begin(), known.end()), fmt::format("see `{} --help`", command));
  throw Error(fmt::format("{} has no option {}; {}", command.substr(command.find(' ') + 1), name, hint));
}

void Parser::parse(const Arguments& arguments) {
  try {
    app_->parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    std::cout << app_->help();
    throw HelpShown{};
  } catch (const CLI::ExtrasError&) {
    const Arguments extras = app_->remaining();
    const auto option = std::ranges::find_if(
        extras, [](const std::string& word) { return word.size() > 1 && word != "--" && word.starts_with('-'); });
    if (option != extras.end()) refuse_option(*option);
    throw Error(fmt::format("too many arguments: {}; see `{} --help`", fmt::join(extras, " "), app_->get_name()));
  } catch (const CLI::ParseError& error) {
    throw Error(fmt::format("{}; see `{} --help`", error.what(), app_->get_name()));
  }
}

Arguments Parser::parse_prefix(const Arguments& arguments) {
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-')) {
    const std::string name = word->starts_with("--") ? word->substr(0, word->find('=')) : word->substr(0, 2);
    const CLI::Option* const known = name.size() > 1 && name != "--" ? app_->get_option_no_throw(name) : nullptr;
    if (known == nullptr) break;
    const bool value_follows = known->get_items_expected_min() > 0 && name == *word && word + 1 != arguments.end();
    word += value_follows ? 2 : 1;
  }
  parse({arguments.begin(), word});
  return {word, arguments.end()};
}

}  // namespace opscope::cli
