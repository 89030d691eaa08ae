// A message is CBOR, followed by the memory of its blocks. The library would copy that memory one
// byte at a time.
#include "culpa/golden/messages.h"

#include <nlohmann/json.hpp>

#include "culpa/tensor/gather.h"

namespace culpa::golden {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Point::Extent, name, value, tile)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Point, sizes, values, layout, seed, attachment, backward)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffer, offset, block_size, dtype, shape, strides)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Block, buffer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchRequest, build, point, inputs, outputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchResult, end, message, inputs, outputs, device, seconds)

namespace {

std::string with_memory(const nlohmann::json& fields,
                        std::initializer_list<const std::vector<Block>*> lists) {
  std::string bytes;
  nlohmann::json::to_cbor(fields, bytes);
  for (const std::vector<Block>* blocks : lists)
    for (const Block& block : *blocks)
      bytes += block.bytes->bytes();
  return bytes;
}

/// Each of these two removes what it has read from `bytes`.
nlohmann::json take_fields(std::string_view& bytes) {
  nlohmann::json fields = nlohmann::json::from_cbor(bytes, /*strict=*/false);
  // The parser does not tell where it stopped.
  bytes = bytes.substr(nlohmann::json::to_cbor(fields).size());
  return fields;
}

void take_memory(std::string_view& bytes, std::vector<Block>& blocks) {
  for (Block& block : blocks) {
    const size_t size = block.buffer.block_size;
    const std::string_view rest = bytes.substr(size); // Throws if there are too few.
    block.bytes = Storage::allocate(size);
    bytes.copy(reinterpret_cast<char*>(block.bytes->mutable_data()), size);
    bytes = rest;
  }
}

} // namespace

std::string encode(const LaunchRequest& request) {
  return with_memory(request, {&request.inputs, &request.outputs});
}

std::string encode(const LaunchResult& result) {
  nlohmann::json fields = result;
  std::vector<Block> returned;
  if (result.returned) {
    for (const Tensor& tensor : *result.returned) {
      const std::shared_ptr<Storage> items = items_of(tensor);
      returned.push_back(
          {{.block_size = items->size(), .dtype = tensor.dtype(), .shape = tensor.shape()}, items});
    }
    fields["returned"] = returned;
  }
  return with_memory(fields, {&result.inputs, &result.outputs, &returned});
}

LaunchRequest decode_request(std::string_view bytes) {
  auto request = take_fields(bytes).get<LaunchRequest>();
  take_memory(bytes, request.inputs);
  take_memory(bytes, request.outputs);
  return request;
}

std::optional<LaunchResult> decode_result(std::string_view bytes) try {
  const nlohmann::json fields = take_fields(bytes);
  auto result = fields.get<LaunchResult>();
  take_memory(bytes, result.inputs);
  take_memory(bytes, result.outputs);
  if (fields.contains("returned")) {
    auto returned = fields.at("returned").get<std::vector<Block>>();
    take_memory(bytes, returned);
    result.returned.emplace();
    for (const auto& [buffer, items] : returned)
      result.returned->push_back(view_items(items, 0, buffer.dtype, buffer.shape));
  }
  return result;
} catch (const std::exception&) {
  return std::nullopt;
}

} // namespace culpa::golden
