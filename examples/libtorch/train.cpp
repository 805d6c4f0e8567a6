// Learns an embedding in which similar points lie close. One batch holds a pair of equal points, whose distance is 0,
// and the square root has no gradient there.
//
//   opscope run -o runs/cpp -- ./train
//   opscope diagnose runs/cpp
#include <opscope/libtorch.h>
#include <opscope/vitals.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <torch/utils.h>

#include <iostream>

OPSCOPE_VITAL_DEFINE(Data);

namespace {

struct Embedding : torch::nn::Module {
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(16, 64));
  torch::nn::Linear output = register_module("output", torch::nn::Linear(64, 8));

  torch::Tensor forward(const torch::Tensor& points) { return output(hidden(points).tanh()); }
};

torch::Tensor distance(const torch::Tensor& a, const torch::Tensor& b) {
  const torch::Tensor squares = (a - b).square().sum(1);
  return squares.sqrt();
}

void train() {
  constexpr int kSteps = 8;
  constexpr int kPairs = 32;
  opscope::Recording recording;
  torch::manual_seed(0);
  Embedding model;
  recording.watch(model);
  torch::optim::Adam optimizer(model.parameters(), 1e-3);
  OPSCOPE_VITAL(Data, pairs) << kPairs << " in each of " << kSteps << " batches";

  for (int step = 0; step < kSteps; ++step) {
    const torch::Tensor points = torch::randn({kPairs, 16});
    const torch::Tensor noise = 0.1 * torch::randn({kPairs, 16});
    if (step == 5) noise[3].zero_();
    const torch::Tensor loss = distance(model.forward(points), model.forward(points + noise)).mean();
    optimizer.zero_grad();
    recording.backward(loss);
    recording.step(optimizer);
    opscope::set_vital("Data", "batches_done", std::to_string(step + 1));
  }
}

}  // namespace

int main() {
  try {
    train();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
