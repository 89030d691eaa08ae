#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "convert.h"
#include "culpa/golden/source.h"
#include "culpa/tensor/storage.h"
#include "golden.h"
#include "tensor.h"

namespace culpa::golden {
namespace {

nb::module_ records() { return nb::module_::import_("culpa._golden.records"); }

/// As `with_gil`. An exception is put into words here, since only text leaves the kernel's process.
template <typename Work>
auto call_user(Work work) {
  return with_gil([&] {
    try {
      return work();
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt))
        throw;
      const auto message = nb::cast<std::string>(records().attr("explain")(error.value()));
      if (error.matches(records().attr("UnavailableError")))
        throw Unavailable("{}", message);
      throw Error("{}", message);
    }
  });
}

nb::object view_bytes(const void* data, size_t size) {
  return to_numpy({Storage::borrow(data, size), 0, DType::UInt8, {static_cast<int64_t>(size)}});
}

/// A block of its memory is a Python object.
class PythonDevice final : public Device {
public:
  explicit PythonDevice(nb::object device) : device_(keep_alive(std::move(device))) {}

  std::string description() const override {
    return call_user([&] { return field<std::string>(device_.get(), "description"); });
  }
  Memory allocate(size_t size) override {
    return call_user([&] { return method("allocate")(size).release().ptr(); });
  }
  void release(Memory memory) noexcept override { keep_alive(nb::steal(object(memory))); }
  void upload(Memory to, std::span<const std::byte> from) override {
    call_user([&] { method("upload")(object(to), view_bytes(from.data(), from.size())); });
  }
  void download(std::span<std::byte> to, Memory from) override {
    call_user([&] {
      const Tensor bytes = to_tensor(method("download")(object(from)));
      std::copy_n(bytes.data(), to.size(), to.data());
    });
  }
  void synchronize() override {
    call_user([&] { method("synchronize")(); });
  }

  static nb::handle object(Memory memory) { return static_cast<PyObject*>(memory); }

private:
  nb::object method(const char* name) const { return nb::handle(device_.get()).attr(name); }

  std::shared_ptr<PyObject> device_;
};

/// `block_of` gives what stands for a buffer's memory.
nb::object to_python(const Launch& launch, nb::object (*block_of)(const Buffer&)) {
  const auto convert = [&](const std::vector<Buffer>& buffers) {
    nb::list all;
    for (const Buffer& buffer : buffers)
      all.append(records().attr("Buffer")(block_of(buffer), buffer.offset, name_of(buffer.dtype),
                                          buffer.shape, buffer.strides));
    return all;
  };
  return records().attr("Launch")(golden::to_python(launch.point), convert(launch.inputs),
                                  convert(launch.outputs), launch.dynamic_sizes);
}

nb::object no_block(const Buffer&) { return nb::none(); }
nb::object device_block(const Buffer& buffer) {
  return nb::borrow(PythonDevice::object(buffer.memory));
}
nb::object host_block(const Buffer& buffer) {
  return view_bytes(buffer.memory, buffer.block_size).attr("copy")();
}

Launcher launcher_of(nb::object function) {
  return [function = keep_alive(std::move(function))](Launch& launch) {
    call_user([&] {
      const nb::object results = nb::handle(function.get())(to_python(launch, device_block));
      if (!results.is_none())
        launch.returned = to_tensors(results);
    });
  };
}

Kernel read_callable(nb::handle kernel) {
  const nb::handle platform = kernel.attr("platform");
  const auto open = [platform](int index) {
    return call_user([&] { return std::make_unique<PythonDevice>(platform.attr("open")(index)); });
  };
  const auto survives_fork = [kernel] {
    return call_user([&] { return nb::cast<bool>(kernel.attr("survives_fork")()); });
  };
  const auto compile = [kernel](const Launch& example) {
    return call_user([&] {
      return launcher_of(
          kernel.attr("compile")(to_python(example, example.device ? device_block : host_block)));
    });
  };
  return {{field<std::string>(platform, "name"), open, survives_fork},
          compile,
          field<bool>(kernel, "is_compiled")};
}

Scalar read_scalar(nb::handle value) {
  const Tensor number = to_tensor(value);
  switch (number.dtype()) {
  case DType::Int32:
    return static_cast<int32_t>(to_integers(number).at(0));
  case DType::Int64:
    return to_integers(number).at(0);
  case DType::Float32:
    return static_cast<float>(to_doubles(number).at(0));
  case DType::Float64:
    return to_doubles(number).at(0);
  default:
    throw Unavailable("a scalar is {}; expected int32, int64, float32 or float64",
                      name_of(number.dtype()));
  }
}

Kernel read_source(nb::handle kernel) {
  Source source{.text = field<std::string>(kernel, "text"),
                .entry = field<std::string>(kernel, "entry"),
                .options = field<Strings>(kernel, "options")};
  source.grid = [kernel](const Launch& launch) {
    const auto [items, threads, shared_bytes] = call_user([&] {
      return nb::cast<std::tuple<Shape, Shape, size_t>>(
          kernel.attr("grid")(to_python(launch, no_block)));
    });
    Grid grid = Grid::covering(items, threads);
    grid.shared_bytes = shared_bytes;
    return grid;
  };
  source.scalars = [kernel](const Launch& launch) {
    return call_user([&] {
      std::vector<Scalar> scalars;
      for (const nb::handle value : kernel.attr("scalars")(to_python(launch, no_block)))
        scalars.push_back(read_scalar(value));
      return scalars;
    });
  };
  return (field<std::string>(kernel, "language") == "cuda" ? cuda : opencl)(std::move(source));
}

} // namespace

Kernel read_kernel(nb::handle kernel) {
  return nb::hasattr(kernel, "language") ? read_source(kernel) : read_callable(kernel);
}

} // namespace culpa::golden
