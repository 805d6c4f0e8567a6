// Replicas stay the same, and read different data.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/laws/laws.h"

namespace opscope::laws {

using Checksum = std::optional<std::uint64_t>;

struct ReplicaState {
  std::uint64_t step = 0;
  Checksum parameter;
  Checksum gradient;  // as backward and its collectives left it
  StackId edit = 0;   // that changed the gradient after that
};

struct ReplicatedParameter {
  std::uint64_t elements = 0;
  bool is_declared = false;  // as replicated, by its placement
  std::optional<Digest> initial;
  std::pair<StackId, OpId> initialiser;
  std::vector<ReplicaState> states;
  std::optional<Digest> last;
};

// What is left of one rank's trace for this purpose.
struct Replica {
  std::uint32_t rank = 0;
  std::uint64_t wrapped_for = 0;  // replicas, by DDP
  bool exchanges = false;         // anything, in backward or in an update
  bool exchanges_activations = false;
  bool averages_parameters = false;
  std::map<std::string, ReplicatedParameter> parameters;
  std::map<StackId, OpPlace> places;
  OpPlace backward;
  OpPlace update;
  std::vector<Checksum> batches;
  OpPlace batch;
  bool has_loader = false;
  std::uint64_t passes = 0;
  bool is_excerpt = false;
};

// Nothing if it has hardly trained.
std::optional<Replica> describe_replica(const Training& training, std::span<const LossGraph> graphs);

// Holds each rank against the first, so that the traces need not be in memory together.
class ReplicaCheck {
 public:
  void add(Replica replica);

  // Returns whether any two ranks could be compared.
  bool conclude(Verdicts& verdicts);

 private:
  void compare_parameters(const Replica& first, const Replica& other);

  std::optional<Replica> first_;
  std::size_t others_ = 0;
  std::size_t with_same_data_ = 0;
  bool has_own_parameters_ = false;
  Verdicts found_;
};

}  // namespace opscope::laws
