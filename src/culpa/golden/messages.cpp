#include "culpa/golden/messages.h"

#include <cstring>

#include "culpa/tensor/gather.h"

namespace culpa::golden {
namespace {

struct Writer {
  static constexpr bool kReads = false;
  void raw(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
  void expect(size_t) const {}

  std::string bytes;
};

struct Reader {
  static constexpr bool kReads = true;
  void raw(void* data, size_t size) {
    expect(size);
    bytes.remove_prefix(bytes.copy(static_cast<char*>(data), size));
  }
  /// A kernel that has spoilt its heap can send any length.
  void expect(size_t size) const {
    if (size > bytes.size())
      throw Error("the kernel's process sent a damaged message");
  }

  std::string_view bytes;
};

/// Lists each type's fields once, for both directions.
template <typename Stream>
struct Archive {
  template <typename... Fields>
  void operator()(Fields&... fields) {
    (visit(fields), ...);
  }

  template <typename T>
    requires std::is_scalar_v<T>
  void visit(T& number) {
    stream.raw(&number, sizeof number);
  }
  size_t length(size_t size) {
    visit(size);
    stream.expect(size);
    return size;
  }
  void visit(std::string& text) {
    text.resize(length(text.size()));
    stream.raw(text.data(), text.size());
  }
  template <typename T>
  void visit(std::vector<T>& items) {
    items.resize(length(items.size()));
    for (T& item : items)
      visit(item);
  }
  template <typename T>
  void visit(std::optional<T>& item) {
    if (length(item.has_value()))
      visit(item ? *item : item.emplace());
  }
  void visit(std::shared_ptr<Storage>& storage) {
    const size_t size = length(storage ? storage->size() : 0);
    if constexpr (Stream::kReads) {
      storage = Storage::allocate(size);
      stream.raw(storage->mutable_data(), size);
    } else {
      stream.raw(storage->data(), size);
    }
  }
  void visit(Tensor& tensor) {
    DType dtype = tensor.dtype();
    Shape shape = tensor.shape();
    std::shared_ptr<Storage> items = items_of(tensor);
    (*this)(dtype, shape, items);
    tensor = view_items(items, 0, dtype, shape);
  }
  void visit(Point::Extent& it) { (*this)(it.name, it.value, it.tile); }
  void visit(Point& it) { (*this)(it.sizes, it.values, it.layout, it.seed, it.attachment); }
  void visit(Buffer& it) { (*this)(it.offset, it.block_size, it.dtype, it.shape, it.strides); }
  void visit(Block& it) { (*this)(it.buffer, it.bytes); }
  void visit(LaunchRequest& it) { (*this)(it.build, it.point, it.inputs, it.outputs); }
  void visit(Outcome& it) {
    (*this)(it.end, it.message, it.inputs, it.outputs, it.returned, it.device, it.seconds);
  }

  Stream stream;
};

template <typename Message>
std::string written(Message& message) {
  Archive<Writer> archive;
  archive(message);
  return std::move(archive.stream.bytes);
}

template <typename Message>
Message read(std::string_view bytes) {
  Message message;
  Archive<Reader>{{bytes}}(message);
  return message;
}

} // namespace

std::string encode(LaunchRequest order) { return written(order); }
std::string encode(Outcome outcome) { return written(outcome); }
LaunchRequest decode_request(std::string_view bytes) { return read<LaunchRequest>(bytes); }
Outcome decode_outcome(std::string_view bytes) { return read<Outcome>(bytes); }

} // namespace culpa::golden
