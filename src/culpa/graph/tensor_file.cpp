#include "culpa/graph/tensor_file.h"

#include "culpa/tensor/gather.h"

namespace culpa {

std::string_view span_of(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor.bytes() : span_view(tensor).bytes();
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
