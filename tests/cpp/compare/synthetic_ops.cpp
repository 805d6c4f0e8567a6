#include <cmath>
#include <utility>

#include "compare/synthetic_run.h"

namespace opscope::synthetic {
namespace {

// A matrix that may be read transposed.
struct Operand {
  const Numbers& numbers;
  std::size_t row_stride;
  std::size_t column_stride;
};

Numbers product(Operand a, Operand b, std::size_t rows, std::size_t terms, std::size_t columns) {
  Numbers result(rows * columns);
  for (std::size_t i = 0; i < result.size(); ++i) {
    for (std::size_t k = 0; k < terms; ++k) {
      result[i] += a.numbers[i / columns * a.row_stride + k * a.column_stride] *
                   b.numbers[k * b.row_stride + i % columns * b.column_stride];
    }
  }
  return result;
}

}  // namespace

Tensor SyntheticRun::taped(Tensor result, std::vector<Tensor> inputs, Formula formula) {
  if (result->requires_grad) tape_.push_back({trace().ops.size(), std::move(inputs), result, std::move(formula)});
  return result;
}

Tensor SyntheticRun::linear(const std::string& name, const Tensor& x, std::int64_t width, Line line) {
  return module(name, [&] { return matmul(x, parameter("weight", {x->shape.back(), width}), line); }, "Linear");
}

Tensor SyntheticRun::matmul(const Tensor& x, const Tensor& matrix, Line line) {
  const auto terms = static_cast<std::size_t>(matrix->shape.front());
  const auto columns = static_cast<std::size_t>(matrix->shape.back());
  const std::size_t rows = x->numbers.size() / terms;
  Shape shape = x->shape;
  shape.back() = matrix->shape.back();
  const Numbers result = product({x->numbers, terms, 1}, {matrix->numbers, columns, 1}, rows, terms, columns);
  return taped(op("aten::mm", {x, matrix}, shape, result, {}, line), {x, matrix},
               [=, this](const Tensor& gradient, std::size_t input) {
                 const Operand by{gradient->numbers, columns, 1};
                 if (input == 0)
                   return op("aten::mm", {gradient, matrix}, x->shape,
                             product(by, {matrix->numbers, 1, columns}, rows, columns, terms));
                 return op("aten::mm", {x, gradient}, matrix->shape,
                           product({x->numbers, 1, terms}, by, terms, rows, columns));
               });
}

Tensor SyntheticRun::add(const Tensor& x, const Tensor& y, Line line) {
  const Numbers sum = mapped(x, [&](double number, std::size_t i) { return number + y->numbers.at(i); });
  return taped(op("aten::add.Tensor", {x, y}, x->shape, sum, {}, line), {x, y},
               [](const Tensor& gradient, std::size_t) { return gradient; });
}

Tensor SyntheticRun::add(const Tensor& x, double number, Line line) {
  const Numbers sum = mapped(x, [&](double own, std::size_t) { return own + number; });
  return taped(op("aten::add.Tensor", {x}, x->shape, sum, {{"other", number}}, line), {x},
               [](const Tensor& gradient, std::size_t) { return gradient; });
}

Tensor SyntheticRun::mul(const Tensor& x, double number, Line line) {
  const Numbers result = mapped(x, [&](double own, std::size_t) { return own * number; });
  return taped(op("aten::mul.Tensor", {x}, x->shape, result, {{"other", number}}, line), {x},
               [=, this](const Tensor& gradient, std::size_t) { return mul(gradient, number); });
}

Tensor SyntheticRun::div(const Tensor& x, double number, Line line) {
  const Numbers result = mapped(x, [&](double own, std::size_t) { return own / number; });
  return taped(op("aten::div.Tensor", {x}, x->shape, result, {{"other", number}}, line), {x},
               [=, this](const Tensor& gradient, std::size_t) { return div(gradient, number); });
}

Tensor SyntheticRun::activation(const std::string& name, const std::string& backward_name, const Tensor& x, Line line,
                                double (*function)(double), double (*slope_at_result)(double)) {
  const Tensor result =
      op(name, {x}, x->shape, mapped(x, [&](double own, std::size_t) { return function(own); }), {}, line);
  return taped(result, {x}, [=, this](const Tensor& gradient, std::size_t) {
    return op(backward_name, {gradient, result}, x->shape,
              mapped(gradient, [&](double own, std::size_t i) { return own * slope_at_result(result->numbers[i]); }));
  });
}

Tensor SyntheticRun::tanh(const Tensor& x, Line line) {
  return activation(
      "aten::tanh", "aten::tanh_backward", x, line, [](double own) { return std::tanh(own); },
      [](double result) { return 1 - result * result; });
}

Tensor SyntheticRun::relu(const Tensor& x, Line line) {
  return activation(
      "aten::relu", "aten::threshold_backward", x, line, [](double own) { return std::max(own, 0.0); },
      [](double result) { return result > 0 ? 1.0 : 0.0; });
}

Tensor SyntheticRun::cast(const Tensor& x, DType dtype, Line line) {
  const DType usual = std::exchange(dtype_, dtype);
  Tensor result = op("aten::_to_copy", {x}, x->shape, x->numbers, {}, line);
  dtype_ = usual;
  return taped(std::move(result), {x},
               [=, this](const Tensor& gradient, std::size_t) { return cast(gradient, x->dtype); });
}

Tensor SyntheticRun::mean_square(const Tensor& x, Line line) {
  const auto count = static_cast<double>(x->numbers.size());
  double mean = 0;
  for (const double number : x->numbers) mean += number * number / count;
  return taped(op("aten::mse_loss", {x}, {}, {static_cast<float>(mean)}, {}, line), {x},
               [=, this](const Tensor& gradient, std::size_t) {
                 return op("aten::mse_loss_backward", {gradient, x}, x->shape,
                           mapped(x, [&](double own, std::size_t) { return 2 * own * gradient->numbers[0] / count; }));
               });
}

}  // namespace opscope::synthetic
