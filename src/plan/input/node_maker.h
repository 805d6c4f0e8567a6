// What the readers of JSON, YAML and TOML share: a node's place, and the limits on a document.
#pragma once

#include <string>
#include <string_view>

#include "plan/input/document.h"

namespace opscope::plan {

struct Spot {
  std::string path;
  int depth = 0;

  Spot below(std::string_view key) const;
  Spot below(std::size_t index) const;
};

class NodeMaker {
 public:
  explicit NodeMaker(std::string file) : file_(std::move(file)) {}

  // A line of 0 is unknown. Throws Error once the document is too deep or too large.
  DocumentNode start(const Spot& spot, int line);

 private:
  std::string file_;
  int nodes_ = 0;
};

// Throws Error if the map gives one key two values.
void refuse_repeated_keys(const DocumentNode& map);

DocumentNode parse_json(const std::string& text, const std::string& name);

}  // namespace opscope::plan
