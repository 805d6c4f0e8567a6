#include "plan/linear_algebra.h"

#include <cmath>
#include <numeric>

namespace opscope::plan {
namespace {

constexpr double kNegligible = 1e-9;

Rows columns_of(const Rows& rows) {
  Rows columns(rows.front().size());
  for (const Vector& row : rows) {
    for (std::size_t column = 0; column < columns.size(); ++column) columns[column].push_back(row[column]);
  }
  return columns;
}

// By QR decomposition.
Vector combination_of(const Rows& columns, const Vector& targets) {
  Span span;
  for (const Vector& column : columns) {
    if (!span.add(column)) return {};
  }
  Vector weights(columns.size());
  for (std::size_t row = columns.size(); row-- > 0;) {
    const Vector& axis = span.basis()[row];
    double rest = dot(axis, targets);
    for (std::size_t later = row + 1; later < columns.size(); ++later)
      rest -= dot(axis, columns[later]) * weights[later];
    weights[row] = rest / dot(axis, columns[row]);
  }
  return weights;
}

}  // namespace

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

Vector Span::remainder(Vector vector) const {
  const double before = std::sqrt(dot(vector, vector));
  // Twice, since once leaves rounding errors along the basis.
  for (int round = 0; round < 2; ++round) {
    for (const Vector& axis : basis_) {
      const double along = dot(axis, vector);
      for (std::size_t index = 0; index < vector.size(); ++index) vector[index] -= along * axis[index];
    }
  }
  const double length = std::sqrt(dot(vector, vector));
  if (length <= kNegligible * before) return {};
  for (double& element : vector) element /= length;
  return vector;
}

bool Span::add(const Vector& vector) {
  Vector axis = remainder(vector);
  if (axis.empty()) return false;
  basis_.push_back(std::move(axis));
  return true;
}

bool Span::contains(const Vector& vector) const { return remainder(vector).empty(); }

Vector least_squares(const Rows& rows, const Vector& targets) { return combination_of(columns_of(rows), targets); }

// The best x is the unconstrained best on some set of columns, and there are few enough to try each.
Vector non_negative_least_squares(const Rows& rows, const Vector& targets) {
  const Rows columns = columns_of(rows);
  Vector best(columns.size());
  double least_error = dot(targets, targets);
  const double noise = kNegligible * kNegligible * least_error;
  for (unsigned set = 1; set < 1U << columns.size(); ++set) {
    Rows used;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if ((set >> column & 1) != 0) used.push_back(columns[column]);
    }
    const Vector weights = combination_of(used, targets);
    if (weights.empty()) continue;
    Vector full(columns.size());
    bool is_allowed = true;
    for (std::size_t column = 0, next = 0; column < columns.size(); ++column) {
      if ((set >> column & 1) != 0) is_allowed &= (full[column] = weights[next++]) >= 0;
    }
    double error = 0;
    for (std::size_t row = 0; row < rows.size(); ++row) error += std::pow(dot(rows[row], full) - targets[row], 2);
    if (is_allowed && error < least_error * (1 - kNegligible) - noise) {
      least_error = error;
      best = full;
    }
  }
  return best;
}

}  // namespace opscope::plan
