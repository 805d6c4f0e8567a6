#include "live/thread_view.h"

namespace opscope::live {
namespace {

void fill_place(OpPlace& place, const Symbols& symbols, Site site) {
  place.module = symbols.text_of(symbols.module_of(site.module).path);
  place.module_type = symbols.text_of(symbols.module_of(site.module).type);
  place.root_type = symbols.text_of(symbols.module_of(site.module).root_type);
  for (StackId id = site.stack; id != 0; id = symbols.stack_of(id).caller) {
    const Frame& frame = symbols.frame_of(symbols.stack_of(id).frame);
    place.stack.push_back({std::string(symbols.text_of(frame.file)), frame.line,
                           std::string(symbols.text_of(frame.function)), std::string(symbols.text_of(frame.source)),
                           frame.owner});
  }
}

}  // namespace

ThreadView& ThreadView::of(const ThreadState& thread) {
  thread_local ThreadView view;
  if (view.attachment != thread.id) view = {thread.id};
  return view;
}

const OpenAutogradNode* ThreadView::node_at(const ThreadState& thread, std::size_t depth) const {
  const bool was_seen = depth != 0 && depth <= nodes.size() && nodes[depth - 1].id == thread.nodes[depth - 1].id;
  return was_seen ? &nodes[depth - 1] : nullptr;
}

const OpPlace& ThreadView::look_up(Recorder& recorder, Site site) {
  const auto [entry, is_new] = sites.try_emplace(std::uint64_t{site.stack} << 32 | site.module);
  if (is_new)
    recorder.with_symbols([&, &place = entry->second](const Symbols& symbols) { fill_place(place, symbols, site); });
  return entry->second;
}

}  // namespace opscope::live
