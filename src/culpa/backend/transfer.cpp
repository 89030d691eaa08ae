#include "culpa/backend/transfer.h"

#include <nlohmann/json.hpp>

#include "culpa/graph/tensor_file.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/storage.h"
#include "culpa/tensor/strings.h"

namespace culpa {

using nlohmann::json;

namespace {

Tensor placed_tensor(const json& place, DType dtype, const std::shared_ptr<Storage>& storage) {
  if (dtype == DType::String)
    return make_string_tensor(place.at("shape"), place.at("strings"));
  Strides strides = place.at("strides");
  // NumPy spends a whole byte on a 4-bit element.
  for (int64_t& stride : strides)
    stride *= bit_width(dtype) < 8 ? 2 : 1;
  return {storage, place.at("offset"), dtype, place.at("shape"), std::move(strides)};
}

} // namespace

json place_tensors(std::span<const Tensor> tensors, const fs::path& spill) {
  TensorFile spilled(spill);
  json places = json::array();
  for (Tensor tensor : tensors) {
    json& place = places.emplace_back(
        json{{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}, {"file", ""}});
    if (tensor.is_nested())
      place["nesting"] = json::parse(tensor.nesting());
    if (tensor.dtype() == DType::String) {
      place["strings"] = to_strings(tensor);
      continue;
    }
    if (bit_width(tensor.dtype()) < 8 || has_negative_stride(tensor))
      tensor = tensor.contiguous();
    fs::path file;
    size_t offset = 0;
    if (tensor.size() > 0) {
      file = tensor.storage()->file();
      offset = tensor.bit_offset() / 8;
      if (file.empty() || offset % TensorFile::kAlignment != 0) {
        file = spill;
        offset = spilled.add(tensor);
      }
    }
    place.update({{"strides", tensor.strides()}, {"file", file.string()}, {"offset", offset}});
  }
  return places;
}

Results map_results(const json& places, const fs::path& file) {
  const std::shared_ptr<Storage> storage = Storage::map_temporary(file);
  Results results;
  for (const json& place : places) {
    std::optional<Tensor>& result = results.emplace_back();
    const std::optional<DType> dtype =
        place.is_null() ? std::nullopt : dtype_named(place.at("dtype").get<std::string>());
    if (dtype)
      result = placed_tensor(place, *dtype, storage)
                   .with_nesting(place.contains("nesting") ? place.at("nesting").dump() : "");
  }
  return results;
}

} // namespace culpa
