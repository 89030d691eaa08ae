#include "culpa/golden/block.h"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "culpa/support/text.h"
#include "culpa/tensor/gather.h"
#include "culpa/watch/poison.h"

namespace culpa::golden {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kWidestGuard = size_t{1} << 20;
constexpr int64_t kRowPadding = 16;

void fill_bytes(std::span<std::byte> bytes, DType dtype, Fill fill) {
  // A boolean's poison reads as true, so only zeros differ from it.
  const bool is_zero = fill == Fill::Zeros || dtype == DType::Bool;
  std::vector<std::byte> item = {is_zero ? std::byte{0} : std::byte{0x4b}};
  if (fill == Fill::Poison) {
    item = poison_of(dtype);
    if (bit_width(dtype) == 4)
      item[0] |= item[0] << 4;
  }
  for (size_t at = 0; at < bytes.size(); at += item.size())
    std::ranges::copy(item, &bytes[at]);
}

Strides strides_for(const Tensor& input, Layout layout) {
  Shape shape = input.shape();
  if (shape.empty() || input.size() == 0 || bit_width(input.dtype()) == 4)
    return contiguous_strides(shape);
  switch (layout) {
  case Layout::AsMade:
    return has_negative_stride(input) ? contiguous_strides(shape) : input.strides();
  case Layout::PaddedRows:
    shape.back() += kRowPadding;
    break;
  case Layout::Gaps: {
    shape.push_back(2);
    const Strides strides = contiguous_strides(shape);
    return {strides.begin(), strides.end() - 1};
  }
  case Layout::ColumnMajor: {
    const Strides strides = contiguous_strides({shape.rbegin(), shape.rend()});
    return {strides.rbegin(), strides.rend()};
  }
  case Layout::Misaligned:
  case Layout::Contiguous:
    break;
  }
  return contiguous_strides(shape);
}

/// From the first element to the last.
size_t span_bytes(const Buffer& buffer) {
  int64_t last = 0;
  for (size_t axis = 0; axis < buffer.shape.size(); ++axis)
    last += (buffer.shape[axis] - 1) * buffer.strides[axis];
  return element_count(buffer.shape) == 0 ? 0 : ((last + 1) * bit_width(buffer.dtype) + 7) / 8;
}

size_t whole_pages(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

Block guarded(Buffer buffer, size_t misalignment, Fill guard) {
  const size_t span = span_bytes(buffer);
  // Wide enough for a stray row, or for a kernel that takes the tensor for twice its size.
  const size_t zone = whole_pages(std::clamp(span, kPage, kWidestGuard));
  buffer.offset = zone + misalignment;
  buffer.block_size = whole_pages(buffer.offset + span) + zone;
  const std::shared_ptr<Storage> bytes = Storage::allocate(buffer.block_size);
  fill_bytes({bytes->mutable_data(), bytes->size()}, buffer.dtype, guard);
  return {std::move(buffer), bytes};
}

/// The positions of the items that differ, counted from the start of the two.
std::vector<int64_t> differing_items(std::string_view a, std::string_view b, size_t width) {
  std::vector<int64_t> positions;
  if (a != b)
    for (size_t at = 0; at < a.size(); at += width)
      if (a.substr(at, width) != b.substr(at, width))
        positions.push_back(static_cast<int64_t>(at / width));
  return positions;
}

} // namespace

Block Block::for_input(const Tensor& input, Layout layout, Fill guard) {
  const Block block = guarded(
      {.dtype = input.dtype(), .shape = input.shape(), .strides = strides_for(input, layout)},
      layout == Layout::Misaligned ? item_size(input.dtype()) : 0, guard);
  Tensor view = block.tensor();
  assign(view, input);
  return block;
}

Block Block::for_output(const Tensor& like, Fill fill, Fill guard) {
  const Block block = guarded(
      {.dtype = like.dtype(), .shape = like.shape(), .strides = contiguous_strides(like.shape())},
      0, guard);
  fill_bytes({block.bytes->mutable_data() + block.buffer.offset, like.byte_size()}, like.dtype(),
             fill);
  return block;
}

Tensor Block::tensor() const {
  return {bytes, buffer.offset, buffer.dtype, buffer.shape, buffer.strides};
}

std::string Block::overrun(const Block& after, std::string_view label) const {
  const size_t width = item_size(buffer.dtype), end = buffer.offset + span_bytes(buffer);
  const std::string_view was = bytes->bytes(), now = after.bytes->bytes();
  const std::string_view unit = bit_width(buffer.dtype) == 4 ? "byte" : "element";
  const std::string type = describe(buffer.dtype, buffer.shape);
  if (const auto past = differing_items(was.substr(end), now.substr(end), width); !past.empty())
    return fmt::format("It wrote {} past the end of {}, {}{}.", counted(past.size(), unit), label,
                       type,
                       past.front() == 0 ? "" : fmt::format(", from {} beyond it", past.front()));
  const auto before =
      differing_items(was.substr(0, buffer.offset), now.substr(0, buffer.offset), width);
  return before.empty() ? ""
                        : fmt::format("It wrote {} before the start of {}, {}.",
                                      counted(before.size(), unit), label, type);
}

std::string Block::change(const Block& after, std::string_view label) const {
  if (bytes->bytes() == after.bytes->bytes())
    return {};
  const std::vector<int64_t> changed = differing_items(
      items_of(tensor())->bytes(), items_of(after.tensor())->bytes(), item_size(buffer.dtype));
  const std::string type = describe(buffer.dtype, buffer.shape);
  if (changed.empty())
    return fmt::format("It wrote between the elements of {}, {}.", label, type);
  return fmt::format("It changed {}, {}: {}, the first at [{}].", label, type,
                     counted(changed.size(), "element"),
                     fmt::join(unravel(changed.front(), buffer.shape), ", "));
}

} // namespace culpa::golden
