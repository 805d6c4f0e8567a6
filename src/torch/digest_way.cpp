#include "digest_way.h"

#include <atomic>
#include <cstdlib>
#include <string_view>

namespace opscope::torch_adapter {
namespace {

std::atomic<DigestWay> chosen_way = DigestWay::kBest;

}  // namespace

DigestWay digest_way() { return chosen_way.load(std::memory_order_relaxed); }

void read_digest_way() {
  const char* const found = std::getenv("OPSCOPE_DEVICE_DIGEST");
  const std::string_view word = found == nullptr ? "" : found;
  chosen_way = word == "aten"    ? DigestWay::kAten
               : word == "norms" ? DigestWay::kNorms
               : word == "off"   ? DigestWay::kOff
                                 : DigestWay::kBest;
}

bool host_counts_as_device() { return digest_way() == DigestWay::kAten || digest_way() == DigestWay::kNorms; }
bool may_use_cuda_kernel() { return digest_way() == DigestWay::kBest; }

}  // namespace opscope::torch_adapter
