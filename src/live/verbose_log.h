#pragma once

#include "base/op_pattern.h"
#include "live/call.h"
#include "live/live.h"
#include "live/log_file.h"

namespace opscope::live {

// Not thread-safe. An op is logged before it runs and its results after, so a crash or hang shows in the last line.
class VerboseLog {
 public:
  void set_levels(const VlogLevels& levels);
  bool is_on() const;

  int level_of(const Call& call);
  int level_of(std::string_view component);

  void write_line(std::string_view text);
  void begin_op(const Call& call, int level, const adapter::OpStart& start, const adapter::Framework& framework);
  void end_op(int level, const adapter::OpType& type, const adapter::OpEnd& end, std::uint64_t first_sequence,
              const adapter::Framework& framework);
  void begin_node(const Call& call, int level, const adapter::NodeStart& start);

 private:
  struct Rule {
    std::string text;
    std::vector<OpPattern> patterns;  // empty for a component
    int level = 0;
    bool has_matched = false;
  };

  std::string heading(const Call& call, std::string_view what) const;

  std::vector<Rule> rules_;
  int default_level_ = 0;
  bool has_seen_op_ = false;
  std::string prefix_ = "opscope: ";
  LogFile out_;
};

}  // namespace opscope::live
