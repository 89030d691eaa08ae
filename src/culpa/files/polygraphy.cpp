// Polygraphy's JSON. Inputs are a list of objects from names to arrays, and outputs a RunResults.
// Plain JSON is read as inputs whose arrays are nested lists.
#include <algorithm>

#include "culpa/files/formats.h"
#include "culpa/files/json.h"

namespace culpa {
namespace {

constexpr const char* kClassKey = "polygraphy_class";

std::string_view class_of(const JsonValue& value) {
  return value.contains(kClassKey) ? as_string(member(value, kClassKey)) : std::string_view();
}

Tensor decode_array(const JsonValue& array, const RawDType& raw_dtype) {
  const auto bytes = decode_base64(as_string(member(array, "array")));
  if (!bytes->bytes().starts_with("PK"))
    return view_npy(bytes, 0, bytes->size(), raw_dtype);
  // Earlier releases of Polygraphy wrap the array in an archive.
  const NamedTensors arrays = view_npz(bytes, [&](const std::string&) { return raw_dtype(); });
  if (arrays.size() != 1)
    throw Error("it holds {}; expected one", counted(arrays.size(), "array"));
  return arrays.front().tensor;
}

Tensor decode_tensor(const JsonValue& value, const RawDType& raw_dtype) {
  const std::string_view type = class_of(value);
  if (type.empty())
    return tensor_from_lists(value);
  if (type == "ndarray")
    return decode_array(value, raw_dtype);
  if (type == "LazyArray" || type == "LazyNumpyArray")
    return decode_tensor(member(value, "values"), raw_dtype);
  if (type == "Tensor")
    throw Error("it is a pickled PyTorch tensor, and nothing in JSON is unpickled; expected a "
                "NumPy array, as Polygraphy saves with --data-loader-backend-module numpy");
  throw Error("it is Polygraphy's {}; expected an array", printable(shorten(type, 80)));
}

Sample decode_sample(const JsonValue& value, const RawDTypes& raw_dtypes) {
  const bool is_result = class_of(value) == "IterationResult";
  Sample sample;
  for (const auto& [name, tensor] : as_object(is_result ? member(value, "outputs") : value)) {
    try {
      sample.push_back({name, decode_tensor(tensor, std::bind_front(std::cref(raw_dtypes), name))});
    } catch (const Error& error) {
      throw Error("tensor '{}': {}", printable(name), error.what());
    }
  }
  return sample;
}

std::vector<Sample> decode_samples(const JsonValue& list, const RawDTypes& raw_dtypes) {
  std::vector<Sample> samples;
  for (const JsonValue& sample : as_list(list))
    samples.push_back(decode_sample(sample, raw_dtypes));
  return samples;
}

bool are_identical(const Sample& a, const Sample& b) {
  std::map<std::string_view, const Tensor*> others;
  for (const auto& [name, tensor] : b)
    others[name] = &tensor;
  return a.size() == b.size() && std::ranges::all_of(a, [&](const NamedTensor& one) {
           const Tensor* other = others[one.name];
           return other && describe(*other) == describe(one.tensor) &&
                  other->contiguous().bytes() == one.tensor.contiguous().bytes();
         });
}

std::vector<Sample> decode_results(const JsonValue& results, const RawDTypes& raw_dtypes) {
  std::vector<Sample> first;
  Strings runners;
  for (const JsonValue& runner : as_list(member(results, "lst"))) {
    const auto& pair = as_list(runner);
    if (pair.size() != 2)
      throw Error("expected a runner's name and its results, found a list of {}", pair.size());
    runners.push_back(printable(as_string(pair[0])));
    std::vector<Sample> samples = decode_samples(pair[1], raw_dtypes);
    if (runners.size() == 1)
      first = std::move(samples);
    else if (!std::ranges::equal(first, samples, are_identical))
      throw Error("it holds the outputs of the runners '{}' and '{}', which differ; expected those "
                  "of one runner",
                  runners.front(), runners.back());
  }
  return first;
}

void write_sample(FileWriter& file, Role role, const Sample& sample) {
  const bool is_result = role == Role::Outputs;
  file.write(is_result ? R"({"outputs": {)" : "{");
  for (const NamedTensor& entry : sample) {
    if (entry.name == kClassKey)
      throw Error("Polygraphy reserves the name '{}'", kClassKey);
    file.write(fmt::format(R"({}{}: {}{{"array": ")", &entry == sample.data() ? "" : ",\n",
                           json_string(entry.name), is_result ? R"({"values": )" : ""));
    file.write(encode_base64(npy_bytes(entry.tensor)));
    file.write(R"(", "polygraphy_class": "ndarray"})");
    file.write(is_result ? R"(, "polygraphy_class": "LazyArray"})" : "");
  }
  file.write("}");
  if (is_result)
    file.write(R"(, "runtime": null, "runner_name": "culpa", )"
               R"("polygraphy_class": "IterationResult"})");
}

} // namespace

std::vector<Sample> parse_json_samples(std::string_view text, const std::string& name,
                                       const RawDTypes& raw_dtypes) {
  const JsonValue root = parse_json(text);
  const std::string_view type = class_of(root);
  if (type == "RunResults")
    return decode_results(root, raw_dtypes);
  if (root.is_object() && (type.empty() || type == "IterationResult"))
    return {decode_sample(root, raw_dtypes)};
  if (root.is_array() && (root.empty() || root.front().is_object()))
    return decode_samples(root, raw_dtypes);
  return {{{name, decode_tensor(root, [&] { return raw_dtypes(name); })}}};
}

void write_polygraphy(const fs::path& path, Role role, const std::vector<Sample>& samples) {
  FileWriter file(path);
  file.write(role == Role::Outputs ? R"({"lst": [["culpa", [)" : "[");
  for (const Sample& sample : samples) {
    file.write(&sample == samples.data() ? "\n" : ",\n");
    write_sample(file, role, sample);
  }
  file.write(role == Role::Outputs ? "\n]]], \"polygraphy_class\": \"RunResults\"}\n" : "\n]\n");
}

} // namespace culpa
