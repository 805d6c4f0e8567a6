// What each part of a forward pass computes and keeps, told by its ops' operands.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/layers/forward_pass.h"
#include "analysis/layers/op_shapes.h"

namespace opscope {

enum class Numerics : std::uint8_t { k16Bit, kAutocast, kFp32 };

// A product of activations with one weight matrix, or with each of a stack of them.
struct MatrixUse {
  const Op* op = nullptr;
  std::string parameter;
  StorageId input = 0;  // before any cast
  double rows = 0;      // over all matrices
  double inputs = 0;
  double outputs = 0;
  double matrices = 1;
  bool is_ragged = false;
  Numerics numerics = Numerics::k16Bit;
};

struct ExpertUse {
  double count = 0;
  double top_k = 0;
  double inputs = 0;
  double width = 0;
  double weights = 0;          // in one expert's products
  double parameters = 0;       // of all of them
  bool runs_all_rows = false;  // every expert computes every token
};

struct LayerWork {
  std::string path;  // as in PassPart
  std::string list;
  std::vector<MatrixUse> products;  // without the routed experts'
  std::vector<AttentionCall> attention;
  ExpertUse experts;
  std::vector<std::string> parameters;  // that it reads, in order
  std::vector<std::int64_t> input_shape;
  std::set<std::string> unknown_ops;  // kernels and extensions, whose arithmetic is not counted
  double other_flops = 0;
  // These leave out weights and their casts, the routed experts, and attention's scores and masks.
  double saved_bytes = 0;
  double saved_in_16_bits = 0;  // if every float had two bytes
  double traffic_bytes = 0;     // the same for a pass that is not in 16 bits
};

// The trace must have its memory records.
std::vector<LayerWork> measure_layers(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes);

}  // namespace opscope
