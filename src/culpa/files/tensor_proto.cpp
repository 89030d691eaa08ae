// A file that is one ONNX TensorProto.
#include "culpa/frontends/onnx/tensor_proto.h"

#include "culpa/files/formats.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

using onnx::TensorTag;

/// A SequenceProto or an OptionalProto keeps its tensors in this field, and may parse as a tensor.
constexpr uint32_t kHeldTensorTag = 3;

void check_fields(std::string_view message) {
  Shape shape;
  int64_t type = 0;
  onnx::for_each_field(message, [&](const onnx::Field& field) {
    if (field.tag() == TensorTag::Dims)
      field.append_to(shape);
    else if (field.tag() == TensorTag::Type)
      type = field.integer();
    else if (field.tag() == kHeldTensorTag)
      throw Error("it is a sequence, an optional or a segment; expected a whole TensorProto");
    if (shape.size() > kMaxRank)
      throw Error("it has more than {} axes", kMaxRank);
  });
  if (type == 0)
    throw Error("it gives no data type; expected an ONNX TensorProto");
  if (!onnx::dtype_of(type))
    throw Error("culpa has no format for ONNX's data type {}; expected numbers", type);
}

} // namespace

NamedTensor parse_tensor_proto(const std::shared_ptr<Storage>& file, const std::string& name,
                               const fs::path& folder) {
  try {
    const std::string_view message = file->bytes();
    check_fields(message);
    Tensor tensor = *onnx::TensorReader(file, folder).read(message);
    if (const size_t size = onnx::bytes_field(message, TensorTag::Raw).size();
        size > tensor.byte_size())
      throw Error("{} needs {} bytes, found {}", describe(tensor), tensor.byte_size(), size);
    const std::string_view own_name = onnx::bytes_field(message, TensorTag::Name);
    return {own_name.empty() ? name : std::string(own_name), std::move(tensor)};
  } catch (const protozero::exception&) {
    throw Error("it is cut short, or another kind of message; expected an ONNX TensorProto");
  }
}

} // namespace culpa
