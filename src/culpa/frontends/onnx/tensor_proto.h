#pragma once

#include <map>
#include <mutex>

#include "culpa/frontends/onnx/wire.h"
#include "culpa/graph/tensor_file.h"

namespace culpa::onnx {

/// Between culpa's formats and TensorProto.DataType.
std::optional<DType> dtype_of(int64_t code);
int64_t code_of(DType dtype);

/// Reads the TensorProtos of one model file, and the external data beside it. Thread-safe.
class TensorReader {
public:
  TensorReader(std::shared_ptr<Storage> file, fs::path folder)
      : file_(std::move(file)), folder_(std::move(folder)) {}

  /// Raw and external data is mapped. Unset for formats that culpa does not know.
  std::optional<Tensor> read(std::string_view tensor) const;
  /// The tensor's external data, if it has any. Throws `Error` if that is missing, too short or
  /// outside the model's folder.
  std::optional<std::string_view> external_data(std::string_view tensor) const;
  /// The files of all the external data that has been asked for.
  std::vector<fs::path> external_files() const;

private:
  struct Region {
    std::shared_ptr<Storage> storage;
    std::string_view bytes;
  };
  std::optional<Region> locate(std::string_view tensor) const;
  std::shared_ptr<Storage> map_beside(std::string_view location, std::string_view user) const;

  std::shared_ptr<Storage> file_;
  fs::path folder_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<Storage>, std::less<>> mapped_;
};

/// A TensorProto that holds its data.
Message make_tensor_proto(std::string_view name, const Tensor& tensor);
/// The same for numbers, up to where its data starts.
Message start_tensor_proto(std::string_view name, const Tensor& tensor);
/// A TensorProto whose data is added to `file`, which must lie beside the model.
Message make_external_tensor_proto(std::string_view name, const Tensor& tensor, TensorFile& file);

} // namespace culpa::onnx
