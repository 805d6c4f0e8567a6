#include "opscope/torch_vitals.h"

TORCH_VITAL_DECLARE(Life)

namespace {

// Its vital is defined in another file, which may be initialised before or after this one.
const struct Witness {
  Witness() noexcept { TORCH_VITAL(Life, stages) << "before main"; }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() { TORCH_VITAL(Life, stages) << ", after main"; }
} witness;

}  // namespace
