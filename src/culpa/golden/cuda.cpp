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

template <typename... Args>
int call(const char* function, Args... args) {
  static const SharedLibrary driver(
      {kDriver}, "with no NVIDIA GPU, a CUDA kernel can be tested in compile-only mode");
  return driver.find<int(Args...)>(function)(args...);
}

template <typename... Args>
void require(const char* function, Args... args) {
  if (const int status = call(function, args...)) {
    const char* name = nullptr;
    call("cuGetErrorName", status, &name);
    throw Error("{} gave {}", function, name ? name : std::to_string(status));
  }
}

bool survives_fork() {
  Handle context = nullptr;
  return !SharedLibrary::is_loaded(kDriver) || call("cuCtxGetCurrent", &context) == kNotInitialised;
}

Address address_of(Device::Memory memory) { return reinterpret_cast<Address>(memory); }

class CudaDevice final : public Device {
public:
  explicit CudaDevice(int index) {
    Handle context = nullptr;
    require("cuInit", 0U);
    require("cuDeviceGet", &device_, index);
    require("cuDevicePrimaryCtxRetain", &context, device_);
    call("cuCtxSetCurrent", context);
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now.
  ~CudaDevice() override { call("cuDevicePrimaryCtxRelease_v2", device_); }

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

class Program {
public:
  Program(const Source& source, int, const Strings& options)
      : ptx_(compile_to_ptx(source, options)) {}

  void launch(const Launch& launch, const Grid& grid, std::vector<Scalar> scalars) {
    if (!module_)
      load();
    std::vector<Address> tensors;
    for (const std::vector<Buffer>* buffers : {&launch.inputs, &launch.outputs})
      for (const Buffer& buffer : *buffers)
        tensors.push_back(address_of(buffer.memory) + buffer.offset);
    std::vector<void*> arguments;
    arguments.reserve(tensors.size() + scalars.size());
    for (Address& tensor : tensors)
      arguments.push_back(&tensor);
    for (Scalar& scalar : scalars)
      arguments.push_back(std::visit([](auto& value) -> void* { return &value; }, scalar));

    const auto groups = [&](size_t axis) { return static_cast<unsigned>(grid.groups[axis]); };
    const auto threads = [&](size_t axis) { return static_cast<unsigned>(grid.threads[axis]); };
    require("cuLaunchKernel", function_, groups(0), groups(1), groups(2), threads(0), threads(1),
            threads(2), /*shared bytes*/ 0U, /*stream*/ Handle(), arguments.data(),
            /*extra*/ Handle());
  }

private:
  void load() {
    Handle module = nullptr;
    require("cuModuleLoadData", &module, ptx_.code.c_str());
    module_ = {module, [](Handle held) { call("cuModuleUnload", held); }};
    require("cuModuleGetFunction", &function_, module, ptx_.entry.c_str());
  }

  Ptx ptx_;
  std::shared_ptr<void> module_;
  Handle function_ = nullptr;
};

} // namespace

Kernel cuda(Source source) {
  return {{"cuda", [](int index) { return std::make_unique<CudaDevice>(index); }, survives_fork},
          compiler_of<Program>(std::move(source))};
}

} // namespace culpa::golden
