#include "culpa/graph/tensor_file.h"

namespace culpa {

std::string_view span_of(const Tensor& tensor) {
  if (tensor.is_contiguous())
    return tensor.bytes();
  int64_t last = 0;
  for (size_t axis = 0; axis < tensor.rank(); ++axis)
    last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  return {reinterpret_cast<const char*>(tensor.data()),
          static_cast<size_t>(last + 1) * (bit_width(tensor.dtype()) / 8)};
}

size_t TensorFile::add(const Tensor& tensor) {
  const std::string_view bytes = span_of(tensor);
  const std::pair key(bytes.data(), bytes.size());
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end())
    return found->second.offset;
  if (!file_)
    file_.emplace(path_);
  const size_t offset = file_->align(kAlignment);
  file_->write(bytes);
  entries_[key] = {tensor, offset};
  return offset;
}

} // namespace culpa
