#include "culpa/golden/library.h"
#include "culpa/golden/nvrtc.h"
#include "culpa/golden/source_launch.h"

namespace culpa::golden {
namespace {

// The driver's functions are typed by their arguments, so that building culpa needs no toolkit.
using Handle = void*;
using Address = unsigned long long;

constexpr const char* kDriver = "libcuda.so.1";
constexpr int kNotInitialised = 3;
constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;
constexpr int kMostDynamicSharedBytes = 8;

template <typename... Args>
int call(const char* function, Args... args) {
  static const SharedLibrary driver(
      {kDriver}, "with no NVIDIA GPU, a CUDA kernel can be tested in compile-only mode");
  return driver.find<int(Args...)>(function)(args...);
}

template <typename Failure = Error, typename... Args>
void require(const char* function, Args... args) {
  if (const int status = call(function, args...)) {
    const char* name = nullptr;
    call("cuGetErrorName", status, &name);
    throw Failure("{} gave {}", function, name ? name : std::to_string(status));
  }
}

bool survives_fork() {
  Handle context = nullptr;
  return !SharedLibrary::is_loaded(kDriver) || call("cuCtxGetCurrent", &context) == kNotInitialised;
}

/// As in 90 for sm_90. Gives 0 if there is no such GPU, since compiling needs none.
int capability_of(int index) try {
  int device = 0, major = 0, minor = 0;
  require("cuInit", 0U);
  require("cuDeviceGet", &device, index);
  require("cuDeviceGetAttribute", &major, kCapabilityMajor, device);
  require("cuDeviceGetAttribute", &minor, kCapabilityMinor, device);
  return 10 * major + minor;
} catch (const Error&) {
  return 0;
}

Address address_of(Device::Memory memory) { return reinterpret_cast<Address>(memory); }

class CudaDevice final : public Device {
public:
  explicit CudaDevice(int index) {
    Handle context = nullptr;
    require("cuInit", 0U);
    require("cuDeviceGet", &device_, index);
    require("cuDevicePrimaryCtxRetain", &context, device_);
    require("cuCtxPushCurrent_v2", context);
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now.
  ~CudaDevice() override {
    Handle context = nullptr;
    call("cuCtxPopCurrent_v2", &context);
    call("cuDevicePrimaryCtxRelease_v2", device_);
  }

  std::string description() const override {
    std::array<char, 256> name{};
    require("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device_);
    return name.data();
  }
  Memory allocate(size_t size) override {
    Memory memory = nullptr;
    require("cuMemAlloc_v2", &memory, size);
    return memory;
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): as above.
  void release(Memory memory) noexcept override { call("cuMemFree_v2", address_of(memory)); }
  void upload(Memory to, std::span<const std::byte> from) override {
    require("cuMemcpyHtoD_v2", address_of(to), from.data(), from.size());
  }
  void download(std::span<std::byte> to, Memory from) override {
    require("cuMemcpyDtoH_v2", to.data(), address_of(from), to.size());
  }
  void synchronize() override { require("cuCtxSynchronize"); }

private:
  int device_ = 0;
};

class CudaProgram {
public:
  CudaProgram(const Source& source, int device_index, const Strings& options)
      : binary_(compile_cuda(source, options, capability_of(device_index))) {}

  void launch(const Launch& launch, const Grid& grid, std::vector<Scalar> scalars) {
    if (!module_)
      load();
    std::vector<Address> tensors;
    for (const std::vector<Buffer>* buffers : {&launch.inputs, &launch.outputs})
      for (const Buffer& buffer : *buffers)
        tensors.push_back(address_of(buffer.memory) + buffer.offset);
    require_parameters(tensors.size(), scalars);
    std::vector<void*> arguments;
    arguments.reserve(tensors.size() + scalars.size());
    for (Address& tensor : tensors)
      arguments.push_back(&tensor);
    for (Scalar& scalar : scalars)
      arguments.push_back(std::visit([](auto& value) -> void* { return &value; }, scalar));

    const auto groups = [&](size_t axis) { return static_cast<unsigned>(grid.groups[axis]); };
    const auto threads = [&](size_t axis) { return static_cast<unsigned>(grid.threads[axis]); };
    const auto shared_bytes = static_cast<unsigned>(grid.shared_bytes);
    // More than 48 KiB has to be asked for. A test that asks for more than the card has cannot run.
    if (shared_bytes > 0)
      require<Unavailable>("cuFuncSetAttribute", function_, kMostDynamicSharedBytes,
                           static_cast<int>(shared_bytes));
    require("cuLaunchKernel", function_, groups(0), groups(1), groups(2), threads(0), threads(1),
            threads(2), shared_bytes, /*stream*/ Handle(), arguments.data(),
            /*extra*/ Handle());
  }

private:
  void load() {
    Handle module = nullptr;
    require<Unavailable>("cuModuleLoadData", &module, binary_.code.c_str());
    module_ = {module, [](Handle held) { call("cuModuleUnload", held); }};
    require("cuModuleGetFunction", &function_, module, binary_.entry.c_str());
  }

  /// The driver reads as many bytes as the kernel declares, whatever it is given.
  void require_parameters(size_t tensors, const std::vector<Scalar>& scalars) const {
    std::vector<size_t> sizes;
    try {
      for (size_t offset = 0, size = 0;
           call("cuFuncGetParamInfo", function_, sizes.size(), &offset, &size) == 0;)
        sizes.push_back(size);
    } catch (const Unavailable&) {
      return; // Drivers before CUDA 12.4 do not tell.
    }
    require_argument_count(sizes.size(), tensors, scalars.size());
    const auto size_of = [](auto value) { return sizeof value; };
    for (size_t k = 0; k < sizes.size(); ++k)
      if (const size_t given =
              k < tensors ? sizeof(Address) : std::visit(size_of, scalars[k - tensors]);
          given != sizes[k])
        throw Unavailable("argument {} of the kernel has {}, but the test gives it {}", k,
                          counted(sizes[k], "byte"), given);
  }

  CudaBinary binary_;
  std::shared_ptr<void> module_;
  Handle function_ = nullptr;
};

} // namespace

Kernel cuda(Source source) {
  return {{"cuda", [](int index) { return std::make_unique<CudaDevice>(index); }, survives_fork},
          compiler_of<CudaProgram>(std::move(source))};
}

} // namespace culpa::golden
