// The CUDA kernels by themselves, for the tests and the benchmarks.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "device/cuda.h"
#include "device/job.h"
#include "device/nvrtc.h"
#include "python/bindings.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

// Tensors that the caller keeps alive.
class DigestList {
 public:
  // Address, type, shape and strides.
  using Described = std::tuple<std::uintptr_t, std::string, std::vector<std::int64_t>, std::vector<std::int64_t>>;

  explicit DigestList(std::vector<Described> tensors) : tensors_(std::move(tensors)) {
    for (const Described& tensor : tensors_) {
      const auto job = device::job_for(strided(tensor));
      if (!job) throw Error("a device cannot digest a tensor that is empty or has so many axes");
      jobs_.push_back(*job);
    }
  }

  std::size_t sums_bytes() const { return jobs_.size() * sizeof(device::Sums); }

  std::vector<std::string> kernels() const {
    std::vector<std::string> names(jobs_.size());
    std::ranges::transform(jobs_, names.begin(), [](const device::Job& job) { return name_of(best_plan(job).kernel); });
    return names;
  }

  bool launch(int index, std::uintptr_t stream, std::uintptr_t sums) const {
    return device::launch_cuda_digests(jobs_.data(), jobs_.size(), index, std::bit_cast<void*>(stream),
                                       std::bit_cast<void*>(sums));
  }

  std::vector<std::uint64_t> checksums_in(const nb::bytes& bytes) const {
    if (bytes.size() != sums_bytes()) throw Error("these are not the sums of this list");
    std::vector<device::Sums> sums(jobs_.size());
    std::memcpy(sums.data(), bytes.data(), bytes.size());
    std::vector<std::uint64_t> checksums(sums.size());
    std::ranges::transform(sums, checksums.begin(), &device::Sums::checksum);
    return checksums;
  }

  std::vector<std::uint64_t> checksums_on_host() const {
    std::vector<std::uint64_t> checksums(tensors_.size());
    std::ranges::transform(tensors_, checksums.begin(),
                           [](const Described& tensor) { return compute_digest(strided(tensor)).checksum; });
    return checksums;
  }

 private:
  static StridedTensor strided(const Described& tensor) {
    const auto& [address, type, shape, strides] = tensor;
    const auto* const found = std::ranges::find(kDTypeTraits, type, &DTypeTraits::name);
    if (found == std::end(kDTypeTraits) || shape.size() != strides.size()) throw Error("not a tensor of " + type);
    return {std::bit_cast<const void*>(address), static_cast<DType>(found - kDTypeTraits), shape, strides};
  }

  std::vector<Described> tensors_;
  std::vector<device::Job> jobs_;
};

}  // namespace

void bind_device(nb::module_& module) {
  module.def("cuda_kernels", [] {
    std::vector<std::string> names;
    for (const device::Kernel kernel : device::every_kernel()) names.push_back(name_of(kernel));
    return names;
  });
  module.def("cuda_kernel_code", [](const std::string& name, int capability) {
    for (const device::Kernel kernel : device::every_kernel()) {
      if (name_of(kernel) != name) continue;
      const std::string cubin = compile_kernel(capability, kernel);
      return nb::bytes(cubin.data(), cubin.size());
    }
    throw Error("there is no CUDA kernel called " + name);
  });
  nb::class_<DigestList>(module, "DigestList")
      .def(nb::init<std::vector<DigestList::Described>>())
      .def_prop_ro("sums_bytes", &DigestList::sums_bytes)
      .def("kernels", &DigestList::kernels)
      .def("launch", &DigestList::launch)
      .def("checksums_in", &DigestList::checksums_in)
      .def("checksums_on_host", &DigestList::checksums_on_host);
}

}  // namespace opscope::python
