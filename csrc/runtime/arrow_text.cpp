#include "runtime/arrow_text.hpp"

#include <string>

namespace fusedloss {
namespace {

using Reader = LabelColumn<Text>::Reader;

// In bytes. The processor's own prefetching pauses while a block is hashed.
constexpr size_t read_ahead = 4096;

void require(bool holds) {
  if (!holds) throw std::invalid_argument("the Arrow column is malformed");
}

template <class Offset>
void read_by_offsets(const void* offsets, size_t row, const char* data, Offset last,
                     std::span<Text> texts) {
  auto begin = unaligned<Offset>(offsets, row);
  require(begin >= 0);
  for (Text& text : texts) {
    const auto end = unaligned<Offset>(offsets, ++row);
    require(begin <= end && end <= last);
    const auto bytes = static_cast<size_t>(end - begin);
    const bool padded = last - begin >= static_cast<Offset>(Text::most_held);
    text = padded ? Text::of_padded(data + begin, bytes) : Text::of(data + begin, bytes);
    __builtin_prefetch(data + begin + read_ahead);
    begin = end;
  }
}

template <class Offset>
Reader by_offsets(const ArrowArray& chunk) {
  require(chunk.n_buffers == 3 && chunk.buffers[1] != nullptr);
  const void* const offsets = chunk.buffers[1];
  const auto first = static_cast<size_t>(chunk.offset);
  // The interface gives no buffer's size, so the last offset stands for it.
  const auto last = unaligned<Offset>(offsets, first + static_cast<size_t>(chunk.length));
  require(chunk.buffers[2] != nullptr || last == 0);
  const char* const data = last == 0 ? "" : static_cast<const char*>(chunk.buffers[2]);
  return [=](size_t start, std::span<Text> texts) {
    read_by_offsets(offsets, first + start, data, last, texts);
  };
}

// A view has a length, and then either the text or its prefix, buffer and offset.
Reader by_views(const ArrowArray& chunk) {
  constexpr size_t view_size = 16;
  constexpr uint32_t most_inline = 12;
  require(chunk.n_buffers >= 3 && chunk.buffers[1] != nullptr);
  const char* const views =
      static_cast<const char*>(chunk.buffers[1]) + static_cast<size_t>(chunk.offset) * view_size;
  std::vector<std::span<const char>> buffers;
  for (int64_t i = 2; i < chunk.n_buffers - 1; ++i) {
    const void* const sizes = chunk.buffers[chunk.n_buffers - 1];
    require(sizes != nullptr);
    const auto size = unaligned<int64_t>(sizes, buffers.size());
    require(size == 0 || (size > 0 && chunk.buffers[i] != nullptr));
    buffers.emplace_back(static_cast<const char*>(chunk.buffers[i]), static_cast<size_t>(size));
  }
  return [views, owned = std::move(buffers)](size_t start, std::span<Text> texts) {
    const std::span buffers(owned);
    const char* view = views + start * view_size;
    for (Text& text : texts) {
      const auto bytes = unaligned<uint32_t>(view, 0);
      if (bytes <= most_inline) {
        text = Text::of_padded(view + sizeof(bytes), bytes);
      } else {
        const size_t buffer = unaligned<uint32_t>(view, 2);
        const size_t offset = unaligned<uint32_t>(view, 3);
        require(buffer < buffers.size() && offset + bytes <= buffers[buffer].size());
        text = Text::of(buffers[buffer].data() + offset, bytes);
        text.prefetch();  // After a sort or a join, the texts lie in no order.
      }
      __builtin_prefetch(view + read_ahead);
      view += view_size;
    }
  };
}

}  // namespace

ArrowText::ArrowText(ArrowArrayStream& stream) {
  require(stream.release != nullptr);
  const auto check = [&](int status) {
    if (status == 0) return;
    const char* const reason = stream.get_last_error(&stream);
    throw std::invalid_argument(reason != nullptr ? reason : "the Arrow column can't be read");
  };
  Owned<ArrowSchema> schema;
  check(stream.get_schema(&stream, &schema));
  const std::string format = schema.format;
  const auto reader_of = format == "u" || format == "z"     ? by_offsets<int32_t>
                         : format == "U" || format == "Z"   ? by_offsets<int64_t>
                         : format == "vu" || format == "vz" ? by_views
                                                            : nullptr;
  if (reader_of == nullptr)
    throw std::invalid_argument("Arrow's format " + format + " is not text");
  binary_ = format.ends_with('z') || format == "Z";
  while (true) {
    ArrowArray& chunk = chunks_.emplace_back();
    check(stream.get_next(&stream, &chunk));
    if (chunk.release == nullptr) return;
    require(chunk.length >= 0 && chunk.offset >= 0);
    if (chunk.length > 0) column_.add_chunk(static_cast<size_t>(chunk.length), reader_of(chunk));
  }
}

}  // namespace fusedloss
