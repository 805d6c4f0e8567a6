#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/selection.h"

namespace CLI {
class App;
}

namespace opscope::cli {

using Arguments = std::vector<std::string>;

// Thrown once --help has been answered.
struct HelpShown {};

// One command's options. It wraps CLI11, which takes ten seconds to compile wherever it is included.
class Parser {
 public:
  Parser(const std::string& command, const std::string& description, const std::string& examples);
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  void positional(const std::string& name, std::string& target, const std::string& help);
  void positional(const std::string& name, std::optional<std::string>& target, const std::string& help);
  void flag(const std::string& names, bool& target, const std::string& help);
  void exclusive(const std::string& first, const std::string& second);

  // `take` is called for each use, and may throw Error.
  using Taker = std::function<void(const std::string&)>;
  void option(const std::string& names, const std::string& value, const Taker& take, const std::string& help);
  void option(const std::string& names, const std::string& value, std::string& target, const std::string& help);
  void option(const std::string& names, const std::string& value, std::optional<std::uint64_t>& target,
              const std::string& help);
  void option(const std::string& names, const std::string& value, std::optional<double>& target,
              const std::string& help);

  void steps_option(StepRange& steps, const std::string& verb);
  void ignore_option(std::vector<std::string>& kinds);
  void selection_options(Selection& selection, const std::string& verb);

  void parse(const Arguments& arguments);

  // Parses up to the first word that is none of this command's options, and returns the rest.
  Arguments parse_prefix(const Arguments& arguments);

  // Throws the Error for an unknown option, with a suggestion if one is near.
  [[noreturn]] void refuse_option(const std::string& word) const;

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace opscope::cli
