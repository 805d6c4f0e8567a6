// A recording's forward passes, each cut into its layers and what lies around them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "trace/trace.h"

namespace opscope {

struct ModelPass {
  std::vector<const Op*> ops;
  std::uint64_t backward_ns = 0;  // when the backward pass began
  bool omits_calls = false;       // of models that ran beside it without gradients
};

// One for each backward pass, even if it has no ops. Throws Error for a run that hides or repeats its layers' work.
std::vector<ModelPass> forward_passes(const Trace& trace);

// The elements of each parameter, by parameter_name().
using ParameterSizes = std::map<std::string, double>;
ParameterSizes parameter_sizes(const Trace& trace);

// Empty for a value that is no parameter. It starts with # for one that no module holds.
std::string parameter_name(const Trace& trace, const Value& value);

// Of those within a module.
double parameters_within(const ParameterSizes& sizes, const std::string& path);

// One call of a layer, or the ops before, between or after the lists of layers.
struct PassPart {
  std::string path;  // "model.layers.3"; empty outside the layers
  std::string list;  // "model.layers.*"
  std::vector<const Op*> ops;
};

// The layers are the outermost numbered modules that have parameters.
std::vector<PassPart> cut_into_layers(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes);

}  // namespace opscope
