// The verdict is made from a command's text and JSON alone, so a new kind of finding needs no change here.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/summary.h"

namespace opscope::html {

// What a command says of the run.
struct Judgement {
  std::string command;  // "diagnose"
  std::string text;
  std::string json;
  std::string headline;  // by default the text's first line
};

// Where a finding is.
struct Blame {
  std::uint64_t rank = 0;
  std::uint64_t step = 0;
  OpId op = 0;  // 0 if no op is to blame
  std::string kind;
};

// Root cause first.
std::vector<Blame> blames_of(const Judgement& judgement);

// Each line that ran an op, as it read then. Files on disk may have changed since, or be on another machine.
class RecordedLines {
 public:
  void add(const Trace& trace);

  CodeOwner owner_of(const std::string& file) const;

  // The frame, among the nearest lines of its function.
  std::vector<SourceFrame> around(const SourceFrame& frame) const;

 private:
  std::map<std::string, std::map<std::uint32_t, SourceFrame>, std::less<>> files_;
};

// As JSON.
std::string verdict_data(const Judgement& judgement, const RecordedLines& lines);

// The judgement's text, cut if it is very long.
std::string bounded_text(const Judgement& judgement);

}  // namespace opscope::html
