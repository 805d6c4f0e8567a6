// What the package needs to follow batches, and to watch, keep and replay a step.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/replay.h"
#include "base/error.h"
#include "base/rank.h"
#include "python/addresses.h"
#include "python/bindings.h"
#include "record/core_table.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

using AddressPairs = std::vector<std::pair<Address, Address>>;

// Its name, dtype, shape and bytes.
using DescribedTensor = std::tuple<std::string, std::string, std::vector<std::int64_t>, std::uint64_t>;

LeafGradients as_gradients(const AddressPairs& pairs) {
  LeafGradients gradients(pairs.size());
  std::ranges::transform(pairs, gradients.begin(),
                         [](const auto& pair) { return std::pair(as_pointer(pair.first), as_pointer(pair.second)); });
  return gradients;
}

std::optional<Alarm> judge_step(Sequel sequel, const nb::callable& gradients) {
  std::optional<Alarm> alarm;
  const nb::gil_scoped_release released;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    alarm = recorder.judge_step(sequel, [&] {
      const nb::gil_scoped_acquire acquired;
      return as_gradients(nb::cast<AddressPairs>(gradients()));
    });
  });
  return alarm;
}

// A type that safetensors lacks is stored as bytes.
safetensors::Entry entry_of(const DescribedTensor& tensor) {
  const auto& [name, dtype, shape, size] = tensor;
  const auto* const known = std::ranges::find(kDTypeTraits, dtype, &DTypeTraits::name);
  if (known == std::end(kDTypeTraits)) return {name, DType::kUInt8, {static_cast<std::int64_t>(size)}, size};
  return {name, static_cast<DType>(known - kDTypeTraits), shape, size};
}

// `address_of` is given each tensor's number in turn, and puts that one on the host.
void keep_step(const BadStep& bad, const std::string& invocation, std::uint64_t world_size,
               std::map<std::uint64_t, std::uint64_t> twins, std::string contents,
               const std::vector<DescribedTensor>& tensors, const nb::callable& address_of) {
  KeptStep kept{bad, Invocation::decode(invocation), world_size, std::move(twins), std::move(contents)};
  std::ranges::transform(tensors, std::back_inserter(kept.tensors), entry_of);
  std::filesystem::path folder;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { folder = recorder.folder(); });
  if (folder.empty()) throw Error("the recording has stopped");
  KeptStepWriter writer(folder, kept);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto* const bytes = static_cast<const char*>(as_pointer(nb::cast<Address>(address_of(i))));
    const nb::gil_scoped_release released;
    writer.append({bytes, kept.tensors[i].size});
  }
  const nb::gil_scoped_release released;
  writer.finish();
}

struct KeptFile {
  std::filesystem::path path;
  KeptStep kept;

  void read_into(const std::string& name, Address address, std::size_t size) const {
    const auto entry = std::ranges::lower_bound(kept.tensors, name, {}, &safetensors::Entry::name);
    if (entry == kept.tensors.end() || entry->name != name) throw Error(path.string() + " lacks one of its tensors");
    safetensors::read_tensor(path, *entry, {static_cast<char*>(as_pointer(address)), size});
  }
};

std::optional<KeptFile> open_kept_step(const RecordSettings& settings, std::uint32_t default_rank) {
  const std::filesystem::path path = kept_step_of(settings.replay, known_rank().value_or(default_rank));
  return path.empty() ? std::nullopt : std::optional(KeptFile{path, read_kept_step(path)});
}

nb::object unrecorded(const nb::callable& function, const nb::args& args) {
  const adapter::Framework* framework = nullptr;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { framework = &recorder.framework(); });
  const auto resume = [](const adapter::Framework* paused) { paused->resume(); };
  adapter::OpStart unused;
  const std::unique_ptr<const adapter::Framework, decltype(resume)> pause(
      framework != nullptr && framework->pause(&unused) ? framework : nullptr);
  return function(*args);
}

template <auto kMethod>
bool ask_recorder() {
  bool answer = false;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { answer = (recorder.*kMethod)(); });
  return answer;
}

void bind_keeping(nb::module_& module) {
  nb::class_<BadStep>(module, "BadStep")
      .def_ro("step", &BadStep::step)
      .def_rw("is_kept", &BadStep::is_kept)
      .def_prop_ro("is_spike", [](const BadStep& bad) { return is_spike(bad.trouble); })
      .def_prop_ro("is_damage", [](const BadStep& bad) {
        return bad.trouble == Trouble::kNanLoss || bad.trouble == Trouble::kGradient;
      });
  nb::class_<Alarm>(module, "Alarm").def_ro("bad", &Alarm::bad).def_ro("bad_pass", &Alarm::pass);
  nb::class_<ReplaySettings>(module, "ReplaySettings")
      .def_ro("bad", &ReplaySettings::bad)
      .def_ro("twin", &ReplaySettings::twin)
      .def_ro("block", &ReplaySettings::block);
  nb::class_<KeptFile>(module, "KeptFile")
      .def_prop_ro("step", [](const KeptFile& file) { return file.kept.bad.step; })
      .def_prop_ro("world_size", [](const KeptFile& file) { return file.kept.world_size; })
      .def_prop_ro("contents", [](const KeptFile& file) { return file.kept.contents; })
      .def("read_into", &KeptFile::read_into);
  module.def("open_kept_step", open_kept_step);
  module.def("keep_step", keep_step);
  module.def("invocation_of",
             [](const std::vector<nb::bytes>& command, const std::filesystem::path& directory, std::uint32_t block) {
               std::vector<std::string> words(command.size());
               std::ranges::transform(command, words.begin(),
                                      [](const nb::bytes& word) { return std::string(word.c_str(), word.size()); });
               return invocation_of(words, directory, block).encode();
             });
}

}  // namespace

void bind_watch(nb::module_& module) {
  bind_keeping(module);
  nb::enum_<Sequel>(module, "Sequel").value("UPDATE", Sequel::kUpdate).value("SCALED_UPDATE", Sequel::kScaledUpdate);
  module.def("judge_step", judge_step);
  module.def("unrecorded", unrecorded);
  module.def("is_observing", ask_recorder<&Recorder::is_observing>);
  module.def("step_has_ended", ask_recorder<&Recorder::step_has_ended>);
  module.def("watch_is_over", ask_recorder<&Recorder::watch_is_over>);
  module.def("note_batch", [](std::string_view dataset, const std::vector<std::int64_t>& samples, std::uint64_t size,
                              bool keeps_order, const std::vector<Address>& tensors) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
      recorder.note_batch({.samples = samples, .size = size, .keeps_order = keeps_order}, dataset,
                          as_pointers(tensors));
    });
  });
  module.def("note_gradients", [](const AddressPairs& gradients) {
    with_recorder(
        [&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_gradients(as_gradients(gradients)); });
  });
  module.def("note_unused_loss", [](Address loss) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_unused_loss(as_pointer(loss)); });
  });
  module.def("note_learning_rates", [](std::vector<std::optional<double>> rates) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_learning_rates(std::move(rates)); });
  });
  module.def("note_unscaled_loss", [](Address loss) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_unscaled_loss(as_pointer(loss)); });
  });
  module.def("note_bad_step", [](const BadStep& bad) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.note_bad_step(bad); });
  });
  module.def("begin_training",
             [] { with_recorder([](Recorder& recorder, ThreadState& /*thread*/) { recorder.begin_training(); }); });
  module.def("forget_values", [](const std::vector<Address>& tensors) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.forget_values(as_pointers(tensors)); });
  });
}

}  // namespace opscope::python
