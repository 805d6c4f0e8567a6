// How a page's data is kept small. assets/run/unpack.js undoes it.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "report/summary_json.h"

namespace opscope::html {

// To five digits.
Json brief(double number);
Json brief(std::optional<double> number);

// Records as rows under one list of names. A column whose name begins with '@' holds numbers from Pools::text().
Json packed(std::initializer_list<std::string_view> columns, Json rows);

// [location, function, source, owner]
Json frame_row(const SourceFrame& frame);

// Holds each text, frame, stack and tensor of one process once, and gives its number. 0 stands for none.
class Pools {
 public:
  std::size_t text(std::string_view text);
  std::size_t frame(const SourceFrame* frame);
  std::size_t stack(std::span<const SourceFrame> frames);  // innermost first
  std::size_t tensor(const TensorSummary& tensor);

  void move_into(Json& process);

 private:
  std::unordered_map<std::string, std::size_t> text_numbers_{{"", 0}};
  std::map<std::tuple<std::uint32_t, std::string, std::string>, std::size_t, std::less<>> frame_numbers_;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> stack_numbers_;
  std::unordered_map<ValueId, std::size_t> tensor_numbers_;
  Json texts_ = Json::array({""});
  Json frames_ = Json::array({nullptr});
  Json stacks_ = Json::array({nullptr});
  Json tensors_ = Json::array({nullptr});
};

}  // namespace opscope::html
