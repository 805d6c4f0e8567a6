// Least squares with a handful of unknowns.
#pragma once

#include <vector>

namespace opscope::plan {

using Vector = std::vector<double>;
using Rows = std::vector<Vector>;

double dot(const Vector& a, const Vector& b);

// The x that brings rows * x nearest to `targets`; empty if the rows do not determine it.
Vector least_squares(const Rows& rows, const Vector& targets);

// The same with no x below 0. Where the rows leave a choice, it uses the earlier columns.
Vector non_negative_least_squares(const Rows& rows, const Vector& targets);

// What a set of vectors spans.
class Span {
 public:
  // False if the vector adds nothing.
  bool add(const Vector& vector);
  bool contains(const Vector& vector) const;
  int rank() const { return static_cast<int>(basis_.size()); }
  const Rows& basis() const { return basis_; }

 private:
  // What is left of the vector beside the span, at length 1; empty if nothing is.
  Vector remainder(Vector vector) const;

  Rows basis_;  // orthonormal
};

}  // namespace opscope::plan
