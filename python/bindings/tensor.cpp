#include "tensor.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "convert.h"
#include "culpa/support/error.h"
#include "culpa/support/file.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/npy.h"
#include "culpa/tensor/storage.h"
#include "culpa/tensor/strings.h"

namespace culpa {
namespace {

using namespace nb::literals;

/// The module `culpa._tensors`. It is never released, so that it needs no GIL at exit.
nb::handle python_half;
/// Its function of that name, which every comparison calls twice.
nb::handle exportable;

/// As in "float" and 32.
std::optional<DType> dtype_sized(std::string_view family, int bits) {
  return dtype_named(family == "bool" ? "bool" : std::string(family) + std::to_string(bits));
}

/// Foreign arrays tell where their first element is, but not where their memory starts or ends.
Tensor borrow_items(const void* first, DType dtype, Shape shape, Strides strides,
                    std::shared_ptr<const void> owner) {
  if (element_count(shape) == 0)
    return {dtype, std::move(shape)};
  if (!first)
    throw Error("{} has no data", describe(dtype, shape));
  size_t before = 0, after = item_size(dtype);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    (strides[axis] < 0 ? before : after) +=
        (shape[axis] - 1) * std::abs(strides[axis]) * item_size(dtype);
  auto storage = Storage::borrow(static_cast<const std::byte*>(first) - before, before + after,
                                 std::move(owner));
  return view_items(std::move(storage), before, dtype, std::move(shape), std::move(strides));
}

/// What NumPy's `__array_struct__` points to. Unlike DLPack, it covers the formats of ml_dtypes.
struct ArrayStruct {
  static constexpr unsigned native_byte_order = 0x200;

  int version;
  int rank;
  char kind;
  int item_size;
  unsigned flags;
  const intptr_t* shape;
  const intptr_t* byte_strides;
  const void* data;
};

DType numpy_dtype(const ArrayStruct& layout, nb::handle array) {
  static const std::map<char, std::string_view> families = {
      {'b', "bool"}, {'i', "int"}, {'u', "uint"}, {'f', "float"}, {'c', "complex"}};
  if (const auto family = families.find(layout.kind); family != families.end())
    if (const std::optional<DType> dtype = dtype_sized(family->second, 8 * layout.item_size))
      return *dtype;
  return parse_dtype(nb::cast<std::string>(array.attr("dtype").attr("type").attr("__name__")));
}

Tensor from_numpy(nb::handle array) {
  const auto capsule = nb::cast<nb::capsule>(array.attr("__array_struct__"));
  const auto& layout = *static_cast<const ArrayStruct*>(capsule.data());
  const DType dtype = numpy_dtype(layout, array);
  bool is_viewable = (layout.flags & ArrayStruct::native_byte_order) != 0;
  Strides strides(layout.rank);
  for (int axis = 0; axis < layout.rank; ++axis) {
    strides[axis] = layout.byte_strides[axis] / layout.item_size;
    is_viewable &= layout.byte_strides[axis] % layout.item_size == 0;
  }
  if (!is_viewable)
    return to_tensor(python_half.attr("native_copy")(array));
  return borrow_items(layout.data, dtype, {layout.shape, layout.shape + layout.rank},
                      std::move(strides), keep_alive(capsule));
}

DType dlpack_dtype(nb::dlpack::dtype type) {
  static const std::map<int, std::string_view> families = {
      {0, "int"}, {1, "uint"}, {2, "float"}, {4, "bfloat"}, {5, "complex"}, {6, "bool"}};
  static const std::map<int, DType> small_floats = {{10, DType::Float8E4M3FN},
                                                    {11, DType::Float8E4M3FNUZ},
                                                    {12, DType::Float8E5M2},
                                                    {13, DType::Float8E5M2FNUZ},
                                                    {14, DType::Float8E8M0}};
  std::optional<DType> dtype;
  if (families.contains(type.code))
    dtype = dtype_sized(families.at(type.code), type.bits);
  else if (small_floats.contains(type.code))
    dtype = small_floats.at(type.code);
  if (!dtype || type.lanes != 1 || type.bits < 8)
    throw Error("expected numbers of a supported format, found DLPack type {} of {} x {} bits",
                type.code, type.lanes, type.bits);
  return *dtype;
}

Tensor from_dlpack(nb::handle exporter) {
  using Array = nb::ndarray<nb::ro, nb::device::cpu>;
  // nanobind takes the GIL by itself to release an array.
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(exporter, *array, /*convert=*/false))
    throw Error("expected a tensor in the CPU's memory, found {}", nb::inst_name(exporter).c_str());
  return borrow_items(array->data(), dlpack_dtype(array->dtype()),
                      {array->shape_ptr(), array->shape_ptr() + array->ndim()},
                      {array->stride_ptr(), array->stride_ptr() + array->ndim()}, array);
}

nb::object to_numpy_bytes(const std::shared_ptr<Storage>& storage) {
  using Owner = std::shared_ptr<Storage>;
  const nb::capsule owner(new Owner(storage),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const auto* bytes = reinterpret_cast<const uint8_t*>(storage->data());
  return nb::ndarray<nb::numpy, const uint8_t>(bytes, {storage->size()}, owner).cast();
}

nb::dict read_arrays(const fs::path& path, const std::map<std::string, std::string>& raw_names) {
  std::map<std::string, DType> raw_dtypes;
  for (const auto& [name, dtype] : raw_names)
    raw_dtypes[name] = parse_dtype(dtype);
  nb::dict arrays;
  for (const auto& [name, tensor] : read_npz(path, raw_dtypes))
    arrays[name.c_str()] = to_numpy(tensor);
  return arrays;
}

void write_arrays(const fs::path& path, const nb::dict& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays)
    tensors.push_back({nb::cast<std::string>(name), to_tensor(array)});
  write_npz(path, tensors);
}

nb::object read_array(const fs::path& path, const std::optional<std::string>& raw_name) {
  return to_numpy(read_npy(path, raw_name ? std::optional(parse_dtype(*raw_name)) : std::nullopt));
}

void write_array(const fs::path& path, nb::handle array) { write_npy(path, to_tensor(array)); }

} // namespace

Tensor to_tensor(nb::handle value) {
  const nb::object exporter = exportable(value);
  if (!nb::isinstance<nb::capsule>(exporter) && nb::hasattr(exporter.type(), "__array_struct__"))
    return from_numpy(exporter);
  return from_dlpack(exporter);
}

Tensor to_writable_tensor(nb::handle value) {
  if (!nb::cast<bool>(python_half.attr("is_writable")(value)))
    throw Error("expected a writable tensor in the CPU's memory");
  const Tensor view = to_tensor(value);
  const std::shared_ptr<Storage>& held = view.storage();
  return {Storage::lend(const_cast<std::byte*>(held->data()), held->size(), held),
          view.bit_offset() / 8, view.dtype(), view.shape(), view.strides()};
}

std::vector<Tensor> to_tensors(nb::handle values) {
  std::vector<Tensor> tensors;
  for (const nb::handle value : values)
    tensors.push_back(to_tensor(value));
  return tensors;
}

DType parse_dtype(std::string_view name) {
  if (const std::optional<DType> dtype = dtype_named(name); dtype && dtype != DType::String)
    return *dtype;
  throw Error("expected numbers of a supported format, found {}", name);
}

Tensor to_model_input(nb::handle value) {
  const nb::object parts = python_half.attr("model_input")(value);
  const nb::object array = parts[0], strings = parts[1];
  const Tensor tensor = strings.is_none() ? to_tensor(array).contiguous()
                                          : make_string_tensor(nb::cast<Shape>(array.attr("shape")),
                                                               nb::cast<Strings>(strings));
  return tensor.with_nesting(nb::cast<std::string>(parts[2]));
}

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::String)
    return python_half.attr("string_array")(to_strings(tensor), tensor.shape());
  const nb::object view = python_half.attr("view_bytes");
  const std::string_view dtype = name_of(tensor.dtype());
  if (bit_width(tensor.dtype()) == 4)
    return view(to_numpy_bytes(items_of(tensor)), 0, dtype, tensor.shape(),
                contiguous_strides(tensor.shape()));
  return view(to_numpy_bytes(tensor.storage()), tensor.bit_offset() / 8, dtype, tensor.shape(),
              tensor.strides());
}

void bind_tensor(nb::module_& module) {
  python_half = nb::module_::import_("culpa._tensors").release();
  exportable = nb::getattr(python_half, "exportable").release();
  module.def("read_npy", read_array, "path"_a, "raw_dtype"_a = nb::none());
  module.def("read_npz", read_arrays, "path"_a, "raw_dtypes"_a = nb::dict());
  module.def("write_npy", write_array, "path"_a, "tensor"_a);
  module.def("write_npz", write_arrays, "path"_a, "tensors"_a);
  module.def("precision_named",
             [](std::string_view name) { return name_of(precision_named(name)); });
}

} // namespace culpa
