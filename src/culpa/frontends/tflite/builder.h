// Builds a .tflite file from parts of another, and from new tensors and ops.
#pragma once

#include <deque>
#include <filesystem>
#include <functional>

#include "culpa/frontends/tflite/file.h"

namespace culpa::tflite {

class FileBuilder {
public:
  struct Subgraph {
    std::vector<Table> tensors, operators;
    std::vector<int32_t> inputs, outputs;
    std::string name;

    int32_t add_tensor(Table tensor);
  };

  /// It starts with one subgraph, which is the entry point.
  FileBuilder() : subgraphs_(1), buffers_(1) {}

  Subgraph& subgraph(size_t index) { return subgraphs_[index]; }
  int32_t add_subgraph();
  /// The bytes must outlive the builder. Equal views share a buffer.
  uint32_t add_buffer(std::string_view bytes);
  uint32_t add_buffer(const Tensor& tensor);
  uint32_t add_code(const Table& code);
  /// Adds a built-in op with no options, and gives the index of its `result`.
  int32_t add_op(Subgraph& to, std::string_view op, const std::vector<int32_t>& inputs,
                 Table result);
  /// The root, for fields such as the signatures.
  Table& model() { return model_; }

  /// With more than `most_inline` bytes of buffers, they go past the flatbuffer, whose size is
  /// limited.
  void write(const std::filesystem::path& path, size_t most_inline = size_t{1} << 30) const;

private:
  Table model_;
  std::deque<Subgraph> subgraphs_;
  std::vector<Table> codes_;
  std::map<std::pair<std::string, int32_t>, uint32_t> code_indices_;
  std::vector<std::string_view> buffers_;
  std::map<std::pair<const char*, size_t>, uint32_t> buffer_indices_;
  std::vector<Tensor> kept_;
};

Table make_tensor_table(std::string name, DType dtype, const Shape& shape);
Table& set_shape(Table& tensor, const Shape& shape);

/// Copies tensors, ops and whole subgraphs of a file, with all that they refer to.
class Copier {
public:
  /// Gives the name in the copy of a tensor or a variable.
  using Rename = std::function<std::string(std::string_view)>;

  /// The tensors of one subgraph that have been copied into another.
  struct Scope {
    const Table& from;
    FileBuilder::Subgraph& to;
    std::map<int32_t, int32_t> tensors;
  };

  Copier(const File& file, FileBuilder& builder, Rename rename)
      : file_(file), builder_(builder), rename_(std::move(rename)) {}

  /// These give the index in the copy, and copy each once.
  int32_t tensor(Scope& scope, int32_t index);
  int32_t subgraph(int32_t index);
  /// Requires that `subgraph` has been asked for it.
  Scope& scope_of(int32_t index) { return subgraphs_.at(index).second; }
  /// `inputs` are its operands in the copy.
  void op(Scope& scope, Table op, const std::vector<int32_t>& inputs);
  /// Fills in the subgraphs that have been referred to.
  void finish();

private:
  std::vector<int32_t> tensors(Scope& scope, const Table& holder, FieldId id);

  const File& file_;
  FileBuilder& builder_;
  Rename rename_;
  /// By its index in the file, a subgraph's index in the copy, and its tensors.
  std::map<int32_t, std::pair<int32_t, Scope>> subgraphs_;
  std::vector<int32_t> unfinished_;
};

} // namespace culpa::tflite
