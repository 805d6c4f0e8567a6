#include "plan/input/shell_words.h"

#include <algorithm>
#include <utility>

#include "plan/format.h"

namespace opscope::plan {
namespace {

class Cutter {
 public:
  explicit Cutter(const std::string& text) : text_(text) {}

  std::vector<ShellCommand> run(const std::string& file) {
    for (; at_ < text_.size(); ++at_) take(text_[at_]);
    if (quote_ != 0) fail("{}:{}: this quote is never closed", file, quote_line_);
    end_command();
    return std::move(commands_);
  }

 private:
  char next() const { return at_ + 1 < text_.size() ? text_[at_ + 1] : '\0'; }

  void take(char letter) {
    if (letter == '\n') {
      quote_ != 0 || is_in_array_ ? end_word() : end_command();
      ++line_;
    } else if (letter == '\\') {
      take_escape();
    } else if (letter == '"' || letter == '\'') {
      take_quote(letter);
    } else if (letter == ' ' || letter == '\t') {
      end_word();
    } else if (letter == '$' && (next() == '(' || next() == '{')) {
      take_substitution();
    } else if (quote_ != 0 || !take_syntax(letter)) {
      add(letter);
    }
  }

  void take_escape() {
    const std::size_t end = text_.find_first_not_of(" \t", at_ + 1);
    if (end == std::string::npos || text_[end] == '\n') {
      end_word();
      at_ = std::min(end, text_.size());
      ++line_;
    } else if (const char escaped = text_[++at_]; escaped != '"' && escaped != '\'') {
      add(escaped);
    }
  }

  void take_quote(char letter) {
    if (!is_in_word_) begin_word();
    if (quote_ == 0) {
      quote_ = letter;
      quote_line_ = line_;
    } else if (quote_ == letter) {
      quote_ = 0;
    }
  }

  void take_substitution() {
    const char open = next();
    const char close = open == '(' ? ')' : '}';
    add('$');
    for (int depth = 0; at_ + 1 < text_.size();) {
      const char letter = text_[++at_];
      line_ += int{letter == '\n'};
      if (letter != '"' && letter != '\'') add(letter);
      depth += int{letter == open} - int{letter == close};
      if (depth == 0) break;
    }
  }

  bool take_syntax(char letter) {
    const std::string_view word = is_in_word_ ? command_.back().text : std::string_view();
    if (letter == '#' && !is_in_word_) {
      at_ = std::min(text_.find('\n', at_), text_.size()) - 1;
    } else if (letter == ';') {
      end_command();
      if (next() == ';') commands_.push_back({{";;", line_}});
    } else if (letter == '(' && word.ends_with('=') && !word.starts_with('-')) {
      is_in_array_ = true;
      end_word();
    } else if (letter == ')' && is_in_array_ && std::ranges::count(word, '(') == std::ranges::count(word, ')')) {
      is_in_array_ = false;
    } else {
      return false;
    }
    return true;
  }

  void begin_word() {
    command_.push_back({"", line_, quote_ != 0 || is_in_array_});
    is_in_word_ = true;
  }

  void add(char letter) {
    if (!is_in_word_) begin_word();
    command_.back().text += letter;
  }

  void end_word() { is_in_word_ = false; }

  void end_command() {
    end_word();
    if (!command_.empty()) commands_.push_back(std::exchange(command_, {}));
  }

  const std::string& text_;
  std::size_t at_ = 0;
  int line_ = 1;
  char quote_ = 0;
  int quote_line_ = 0;
  bool is_in_array_ = false;
  bool is_in_word_ = false;
  ShellCommand command_;
  std::vector<ShellCommand> commands_;
};

}  // namespace

std::vector<ShellCommand> shell_commands(const std::string& text, const std::string& file) {
  return Cutter(text).run(file);
}

}  // namespace opscope::plan
