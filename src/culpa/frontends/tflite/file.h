#pragma once

#include "culpa/frontends/tflite/schema.h"
#include "culpa/tensor/storage.h"
#include "culpa/tensor/tensor.h"

namespace culpa::tflite {

/// A .tflite file, in which every index and offset has been checked.
class File {
public:
  /// Throws `Error`.
  explicit File(std::shared_ptr<Storage> bytes);

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  const Table& model() const { return model_; }
  const Table& subgraph(size_t index) const { return model_.tables(ModelField::Subgraphs)[index]; }
  const Table& code_of(const Table& op) const;
  /// Within the flatbuffer, or past it.
  std::string_view buffer(uint32_t index) const;
  std::string_view data_of(const Table& tensor) const;
  std::string_view custom_options_of(const Table& op) const;

private:
  std::string_view past_flatbuffer(uint64_t offset, uint64_t size) const;
  void check_subgraph(const Table& subgraph) const;
  void check_signature(const Table& signature) const;

  std::shared_ptr<Storage> storage_;
  Table model_;
};

Shape shape_of(const Table& tensor);
/// The step between a tensor's integers, if it is one for all its elements.
std::optional<float> step_of(const Table& tensor);

} // namespace culpa::tflite
