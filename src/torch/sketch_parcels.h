// The pinned memory through which one stream's row sketches come to the host.
#pragma once

#include <ATen/core/Tensor.h>

#include <deque>
#include <vector>

namespace opscope::torch_adapter {

// Like those of digests, these parcels are used again and never freed. Tickets must rise.
class SketchParcels {
 public:
  // Queues a copy on the current stream.
  void send(std::uint64_t ticket, const at::Tensor& sketches);

  // Only once the stream is known to have passed the copy. Gives up earlier tickets; false if this one was never sent.
  bool take(std::uint64_t ticket, float* sums);

 private:
  struct Copy {
    std::uint64_t ticket;
    at::Tensor parcel;
    std::int64_t first_row;
    std::int64_t rows;
  };

  at::Tensor spare_parcel(c10::Device place);
  void drop_oldest();

  std::deque<Copy> copies_;
  std::vector<at::Tensor> spare_;
};

}  // namespace opscope::torch_adapter
