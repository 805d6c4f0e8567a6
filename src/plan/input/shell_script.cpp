#include "plan/input/shell_script.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <span>

#include "base/strings.h"
#include "plan/format.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

using Words = std::vector<ShellWord>;
using WordSpan = std::span<const ShellWord>;

constexpr std::size_t kMostExpandedBytes = 16 << 20;

enum class Truth { kNo, kMaybe, kYes };

Truth truth_of(bool value) { return value ? Truth::kYes : Truth::kNo; }
Truth negated(Truth truth) { return truth == Truth::kMaybe ? truth : truth_of(truth == Truth::kNo); }

bool is_option(const ShellWord& word) { return word.text.starts_with("--"); }
bool is_unknown(std::string_view text) { return text.find_first_of("$`") != std::string_view::npos; }

std::size_t name_length(std::string_view text) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return std::ranges::find_if_not(text, is_letter) - text.begin();
}

std::string text_of(const Words& words) {
  std::string text;
  for (const ShellWord& word : words) text += (text.empty() ? "" : " ") + word.text;
  return text;
}

Truth compared(const std::string& left, std::string_view sign, const std::string& right) {
  if (is_unknown(left) || is_unknown(right)) return Truth::kMaybe;
  if (is_one_of(sign, {"=", "==", "!="}))
    return truth_of((fnmatch(right.c_str(), left.c_str(), 0) == 0) != (sign == "!="));
  const std::optional<double> a = to_number(left);
  const std::optional<double> b = to_number(right);
  if (!a || !b || !is_one_of(sign, {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"})) return Truth::kMaybe;
  if (*a == *b) return truth_of(is_one_of(sign, {"-eq", "-le", "-ge"}));
  return truth_of(sign == "-ne" || sign.starts_with(*a < *b ? "-l" : "-g"));
}

// Whether a word that could not be expanded may stand for options, and not just for a value.
bool may_hide_options(WordSpan command, std::size_t index) {
  const std::string& text = command[index].text;
  if (!text.starts_with('$') || text.find_first_of("/.") != std::string::npos) return false;
  const auto mentions = [&](std::string_view part) { return lowered(text).find(part) != std::string::npos; };
  return index == 0 || !is_option(command[index - 1]) || mentions("arg") || mentions("opt") || mentions("flag");
}

class Script {
 public:
  explicit Script(std::string file) : file_(std::move(file)) {}

  void run(WordSpan command) {
    while (!command.empty()) command = after_keyword(command);
  }

  ShellArguments finish(std::string_view needed_option) {
    const auto launches = [&](const Words& command) {
      return !is_option(command.front()) &&
             std::ranges::any_of(command, [&](const ShellWord& word) { return word.text.starts_with(needed_option); });
    };
    if (std::ranges::none_of(commands_, launches)) {
      for (const auto& [name, variable] : variables_) {
        if (!variable.is_used && std::ranges::any_of(variable.words, is_option)) keep(variable.words);
      }
      std::ranges::stable_sort(commands_, {}, [](const Words& command) { return command.front().line; });
    }
    for (const Words& command : commands_) result_.words.insert(result_.words.end(), command.begin(), command.end());
    return std::move(result_);
  }

 private:
  struct Variable {
    Words words;
    bool is_used = false;
  };

  // An `if`, a `case` or a loop.
  struct Branch {
    Truth outside;  // whether it is reached
    Truth runs = Truth::kNo;
    Truth is_settled = Truth::kNo;  // by this arm or an earlier one
    std::optional<std::string> subject;
  };

  Truth runs() const { return branches_.empty() ? Truth::kYes : branches_.back().runs; }

  void open_branch() { branches_.push_back({.outside = runs()}); }

  void enter_arm(Truth condition) {
    if (branches_.empty()) return;
    Branch& branch = branches_.back();
    branch.runs = std::min({branch.outside, negated(branch.is_settled), condition});
    branch.is_settled = std::max(branch.is_settled, condition);
  }

  // Does what the first word calls for, and returns what is left of the command.
  WordSpan after_keyword(WordSpan command) {
    const std::string& first = command.front().text;
    const WordSpan rest = command.subspan(1);
    if (is_one_of(first, {"then", "do", "export", "local", "declare", "readonly", "-a", "{", "}"})) return rest;
    if (first == "else") {
      enter_arm(Truth::kYes);
      return rest;
    }
    if (first.ends_with(')') && !is_unknown(first) && !branches_.empty() && branches_.back().subject) {
      enter_arm(matches(branches_.back().subject.value_or(""), first.substr(0, first.size() - 1)));
      return rest;
    }
    if (const std::size_t length = name_length(first);
        length > 0 && (first.compare(length, 1, "=") == 0 || first.compare(length, 2, "+=") == 0)) {
      const auto end = std::ranges::find(rest, false, &ShellWord::continues);
      assign({command.begin(), end});
      return {end, command.end()};
    }
    if (is_one_of(first, {"if", "case", "for", "while"})) open_branch();
    if (first == "if" || first == "elif") {
      enter_arm(holds(rest));
    } else if (first == "case") {
      branches_.back().subject = rest.empty() ? "" : text_of(expanded(rest.first(1)));
      return rest.subspan(std::min<std::size_t>(2, rest.size()));
    } else if (first == "for" || first == "while") {
      enter_arm(Truth::kYes);
      if (first == "for" && !rest.empty()) variables_[rest.front().text] = {{{"$" + rest.front().text}}};
    } else if (is_one_of(first, {"fi", "esac", "done"})) {
      if (!branches_.empty()) branches_.pop_back();
    } else if (first == "[" || first == "[[") {
      run_guarded(command);
    } else if (runs() != Truth::kNo && !is_one_of(first, {";;", "echo", "printf"})) {
      execute(expanded(command));
    }
    return {};
  }

  // As in `[ $FAST = 1 ] && TP=8`.
  void run_guarded(WordSpan command) {
    const auto joint = std::find_if(command.rbegin(), command.rend(),
                                    [](const ShellWord& word) { return is_one_of(word.text, {"&&", "||"}); });
    if (joint == command.rend()) return;
    const Truth condition = holds({command.begin(), joint.base() - 1});
    open_branch();
    enter_arm(joint->text == "&&" ? condition : negated(condition));
    const std::size_t depth = branches_.size();
    run({joint.base(), command.end()});
    if (branches_.size() == depth) branches_.pop_back();
  }

  Truth holds(WordSpan test) {
    if (test.size() < 4 || !test.front().text.starts_with('[')) return Truth::kMaybe;
    const auto value = [&](std::size_t index) { return text_of(expanded(test.subspan(index, 1))); };
    if (test.size() == 5) return compared(value(1), test[2].text, value(3));
    if (test.size() != 4 || !is_one_of(test[1].text, {"-z", "-n"})) return Truth::kMaybe;
    // What the script has not set is taken to be unset, as it is for ${NAME:-default}.
    const std::string name = replaced(replaced(replaced(test[2].text, "$", ""), "{", ""), "}", "");
    const Truth is_empty = variables_.contains(name) ? compared(value(2), "=", "") : Truth::kYes;
    return test[1].text == "-z" ? is_empty : negated(is_empty);
  }

  static Truth matches(const std::string& subject, const std::string& patterns) {
    Truth truth = Truth::kNo;
    for (const std::string& pattern : split(patterns, '|')) truth = std::max(truth, compared(subject, "=", pattern));
    return truth;
  }

  void assign(Words words) {
    if (runs() == Truth::kNo) return;
    std::string& first = words.front().text;
    const std::string name = first.substr(0, name_length(first));
    const bool appends = first[name.size()] == '+';
    first.erase(0, first.find('=') + 1);
    Words value = expanded(words);
    Words& old = variables_[name].words;
    count_expansion(old);
    if (appends) value.insert(value.begin(), old.begin(), old.end());
    if (runs() == Truth::kMaybe) {
      const bool extends = text_of(value).starts_with(text_of(old) + " ");
      const bool has_options = std::ranges::any_of(value, is_option);
      value = extends ? old : Words();
      value.push_back({has_options ? fmt::format("${} (optional arguments)", name) : "$" + name, words.front().line});
    }
    variables_[name] = {std::move(value)};
  }

  void execute(Words command) {
    const bool has_options = std::ranges::any_of(command, is_option);
    if (has_options && runs() == Truth::kMaybe) {
      result_.doubts.push_back(
          fmt::format("{}:{}: this is read as if its condition held", file_, command.front().line));
    }
    if (!command.empty()) keep(std::move(command));
  }

  void keep(Words command) {
    const bool has_options = std::ranges::any_of(command, is_option);
    for (std::size_t index = 0; index < command.size() && has_options; ++index) {
      if (!may_hide_options(command, index)) continue;
      result_.doubts.push_back(fmt::format("{}:{}: {} is left out, since only running the script would tell its value",
                                           file_, command[index].line, command[index].text));
    }
    commands_.push_back(std::move(command));
  }

  // `reference` is NAME, NAME[@], NAME:-default or NAME:=default.
  std::optional<Words> value_of(std::string_view reference, int line) {
    const std::string name(reference.substr(0, name_length(reference)));
    const std::string_view rest = reference.substr(name.size());
    const bool has_default = rest.starts_with(":-") || rest.starts_with(":=");
    if (!has_default && !is_one_of(rest, {"", "[@]", "[*]"})) return std::nullopt;
    if (const auto found = variables_.find(name); found != variables_.end()) {
      found->second.is_used = true;
      count_expansion(found->second.words);
      if (!has_default || !found->second.words.empty()) return found->second.words;
    }
    if (!has_default) return std::nullopt;
    Words words;
    for (const std::string& text : split(rest.substr(2), ' ')) {
      if (!text.empty()) words.push_back({text, line});
    }
    if (rest[1] == '=') variables_[name] = {words, true};
    return words;
  }

  void expand(const ShellWord& word, Words& into) {
    std::string text;
    for (std::string_view rest = word.text; !rest.empty();) {
      const bool has_braces = rest.starts_with("${") && rest.find('}') != std::string_view::npos;
      const std::size_t length = has_braces ? rest.find('}') + 1 : rest[0] == '$' ? 1 + name_length(rest.substr(1)) : 1;
      const std::string_view reference = has_braces ? rest.substr(2, length - 3) : rest.substr(1, length - 1);
      const std::optional<Words> value = reference.empty() ? std::nullopt : value_of(reference, word.line);
      if (value && length == word.text.size()) into.insert(into.end(), value->begin(), value->end());
      if (!value || length < word.text.size()) text += value ? text_of(*value) : std::string(rest.substr(0, length));
      rest.remove_prefix(length);
    }
    if (!text.empty()) into.push_back({text, word.line});
  }

  Words expanded(WordSpan words) {
    Words result;
    for (const ShellWord& word : words) expand(word, result);
    return result;
  }

  void count_expansion(const Words& words) {
    for (const ShellWord& word : words) expanded_bytes_ += sizeof(word) + word.text.size();
    if (expanded_bytes_ > kMostExpandedBytes) fail("{}: its variables expand to over 16 MiB", file_);
  }

  std::string file_;
  std::map<std::string, Variable> variables_;
  std::vector<Branch> branches_;
  std::vector<Words> commands_;
  std::size_t expanded_bytes_ = 0;
  ShellArguments result_;
};

}  // namespace

ShellArguments shell_arguments(const std::string& text, const std::string& file, std::string_view needed_option) {
  Script script(file);
  for (const ShellCommand& command : shell_commands(text, file)) script.run(command);
  return script.finish(needed_option);
}

}  // namespace opscope::plan
