// What the comparison knows about how particular operators pass errors on.
#pragma once

#include <string_view>

namespace opscope {

struct OpTraits {
  std::string_view name;   // the same for an op's in-place, out= and _foreach_ forms
  bool has_items = false;  // it does one piece of work for each position of its lists
  bool is_cast = false;    // leaves the values as they are, apart from rounding
  bool is_sum = false;     // its absolute error is the sum of its inputs'
  bool is_total = false;   // the sum or mean of its input's elements
  bool is_commutative = false;
  bool may_cancel = false;  // a product or reduction, whose result can be far smaller than its terms
  bool is_discontinuous = false;
  bool is_softmax = false;
  bool amplifies = false;  // any of the last three, or another op that can magnify an error
  bool scatters = false;   // adds many terms in the result's own precision
  bool reads_number = false;
  bool sends = false;   // to one other process
  int bias_input = -1;  // a tensor that is merely added to the result
};

OpTraits traits_for(std::string_view qualified_name);

}  // namespace opscope
