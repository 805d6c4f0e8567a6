#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/findings/finding.h"

namespace opscope::html {

// What a command says of the run.
struct CommandResult {
  std::string command;  // "diagnose"
  std::string headline;
  std::string text;
  std::vector<Finding> findings;
  std::vector<std::string> warnings;
  bool is_unsure = false;  // it has no verdict, or one on only a part of the run
  std::vector<Finding> suspicions;
};

// Each line that ran an op, as it read then. Files on disk may have changed since, or be on another machine.
class RecordedLines {
 public:
  void add(const Trace& trace);

  // The frame, among the nearest lines of its function.
  std::vector<SourceFrame> around(const SourceFrame& frame) const;

 private:
  std::map<std::string, std::map<std::uint32_t, SourceFrame>, std::less<>> files_;
};

// As JSON.
std::string verdict_data(const CommandResult& result, const RecordedLines& lines);

// The result's text, cut if it is very long.
std::string bounded_text(const CommandResult& result);

}  // namespace opscope::html
