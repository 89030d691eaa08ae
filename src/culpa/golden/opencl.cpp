#include "culpa/golden/source_launch.h"

#if __has_include(<CL/cl.h>)

#include <algorithm>
#include <atomic>
#include <fstream>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "culpa/golden/library.h"
#include "culpa/support/append.h"
#include "culpa/support/file.h"

#define OPENCL(function) loader().find<decltype(function)>(#function)

namespace culpa::golden {
namespace {

constexpr std::string_view kAdvice =
    "install an OpenCL driver, such as Debian's pocl-opencl-icd and ocl-icd-libopencl1";

std::atomic<bool> has_started = false;

const SharedLibrary& loader() {
  static const SharedLibrary library({"libOpenCL.so.1", "libOpenCL.so"}, kAdvice);
  has_started = true;
  return library;
}

bool opencl_survives_fork() {
  std::error_code ignored;
  for (const fs::path& entry : fs::directory_iterator("/etc/OpenCL/vendors", ignored))
    if (std::string driver; std::ifstream(entry) >> driver && SharedLibrary::is_loaded(driver))
      return false;
  return !has_started;
}

void require(cl_int status, std::string_view doing) {
  if (status != CL_SUCCESS)
    throw Error("OpenCL gave error {} when {}", status, doing);
}

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

/// Calls a function that makes a handle, and puts its status in its last argument.
template <typename Handle, typename Make, typename... Args>
Owned<Handle> create(std::string_view doing, cl_int (*release)(Handle), Make make, Args... args) {
  cl_int status = CL_SUCCESS;
  Owned<Handle> handle(make(args..., &status), release);
  require(status, doing);
  return handle;
}

template <typename Get, typename... Args>
std::string text_of(Get get, Args... args) {
  size_t size = 0;
  get(args..., 0, nullptr, &size);
  std::string text(size + 1, '\0');
  get(args..., size, text.data(), nullptr);
  return std::string(trim(text.c_str()));
}

template <typename Handle, typename Get, typename... Args>
std::vector<Handle> list_of(Get get, Args... args) {
  cl_uint count = 0;
  get(args..., 0, nullptr, &count);
  std::vector<Handle> handles(count);
  get(args..., count, handles.data(), nullptr);
  return handles;
}

cl_device_id find_device(int index) {
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : list_of<cl_platform_id>(OPENCL(clGetPlatformIDs)))
    append(devices, list_of<cl_device_id>(OPENCL(clGetDeviceIDs), platform, CL_DEVICE_TYPE_ALL));
  if (devices.empty())
    throw Unavailable("there is no OpenCL device; {}", kAdvice);
  if (std::cmp_greater_equal(index, devices.size()))
    throw Unavailable("there is no device opencl:{}, only {}", index,
                      counted(devices.size(), "OpenCL device"));
  return devices[index];
}

struct Context {
  /// Programs are built before their device is opened, and must be of the same context.
  static std::shared_ptr<Context> of(int index) {
    thread_local std::map<int, std::weak_ptr<Context>> open;
    std::shared_ptr<Context> context = open[index].lock();
    if (!context)
      open[index] = context = std::make_shared<Context>(find_device(index));
    return context;
  }

  explicit Context(cl_device_id id)
      : device(id), context(create("opening the device", OPENCL(clReleaseContext),
                                   OPENCL(clCreateContext), nullptr, 1, &device, nullptr, nullptr)),
        queue(create("making a queue", OPENCL(clReleaseCommandQueue), OPENCL(clCreateCommandQueue),
                     context.get(), device, 0)) {}

  cl_device_id device;
  Owned<cl_context> context;
  Owned<cl_command_queue> queue;
};

class OpenClDevice final : public Device {
public:
  explicit OpenClDevice(int index) : on_(Context::of(index)) {}

  std::string description() const override {
    return text_of(OPENCL(clGetDeviceInfo), on_->device, CL_DEVICE_NAME);
  }
  Memory allocate(size_t size) override {
    return create("allocating", release_, OPENCL(clCreateBuffer), on_->context.get(),
                  CL_MEM_READ_WRITE, size, nullptr)
        .release();
  }
  void release(Memory memory) noexcept override { release_(static_cast<cl_mem>(memory)); }
  void upload(Memory to, std::span<const std::byte> from) override {
    require(OPENCL(clEnqueueWriteBuffer)(on_->queue.get(), static_cast<cl_mem>(to), CL_TRUE, 0,
                                         from.size(), from.data(), 0, nullptr, nullptr),
            "copying to the device");
  }
  void download(std::span<std::byte> to, Memory from) override {
    require(OPENCL(clEnqueueReadBuffer)(on_->queue.get(), static_cast<cl_mem>(from), CL_TRUE, 0,
                                        to.size(), to.data(), 0, nullptr, nullptr),
            "copying from the device");
  }
  void synchronize() override { require(OPENCL(clFinish)(on_->queue.get()), "running the kernel"); }

private:
  std::shared_ptr<Context> on_;
  cl_int (*release_)(cl_mem) = OPENCL(clReleaseMemObject);
};

class OpenClProgram {
public:
  OpenClProgram(const Source& source, int device_index, const Strings& options)
      : on_(Context::of(device_index)), program_(build(source.text, options)),
        kernel_(create(fmt::format("looking for the kernel '{}'", source.entry),
                       OPENCL(clReleaseKernel), OPENCL(clCreateKernel), program_.get(),
                       source.entry.c_str())) {}

  void launch(const Launch& launch, const Grid& grid, const std::vector<Scalar>& scalars) {
    require_arguments(launch.inputs.size() + launch.outputs.size(), scalars.size());
    cl_uint position = 0;
    const auto pass = [&](const auto& value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a buffer is passed as its handle.
      require(OPENCL(clSetKernelArg)(kernel_.get(), position, sizeof value,
                                     static_cast<const void*>(&value)),
              fmt::format("passing argument {}", position));
      ++position;
    };
    std::vector<Owned<cl_mem>> views;
    for (const std::vector<Buffer>* buffers : {&launch.inputs, &launch.outputs})
      for (const Buffer& buffer : *buffers)
        pass(views.emplace_back(view_of(buffer)).get());
    for (const Scalar& scalar : scalars)
      std::visit(pass, scalar);

    std::array<size_t, 3> items{};
    std::ranges::transform(grid.groups, grid.threads, items.begin(), std::multiplies());
    require(OPENCL(clEnqueueNDRangeKernel)(on_->queue.get(), kernel_.get(), items.size(), nullptr,
                                           items.data(), grid.threads.data(), 0, nullptr, nullptr),
            "launching the kernel");
    launch.device->synchronize();
  }

private:
  Owned<cl_program> build(const std::string& text, const Strings& options) const {
    const char* start = text.c_str();
    Owned<cl_program> program =
        create("reading the source", OPENCL(clReleaseProgram), OPENCL(clCreateProgramWithSource),
               on_->context.get(), 1, &start, nullptr);
    if (const cl_int status = OPENCL(clBuildProgram)(program.get(), 1, &on_->device,
                                                     join(options, " ").c_str(), nullptr, nullptr))
      throw Error(
          "{}\nOpenCL gave error {}",
          text_of(OPENCL(clGetProgramBuildInfo), program.get(), on_->device, CL_PROGRAM_BUILD_LOG),
          status);
    return program;
  }

  void require_arguments(size_t tensors, size_t scalars) const {
    cl_uint count = 0;
    OPENCL(clGetKernelInfo)(kernel_.get(), CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr);
    require_argument_count(count, tensors, scalars);
  }

  /// The block from the tensor's first element on.
  static Owned<cl_mem> view_of(const Buffer& buffer) {
    constexpr size_t kSurelyAligned = 4096;
    if (buffer.offset % kSurelyAligned != 0)
      throw Unavailable("OpenCL cannot pass a misaligned buffer");
    const cl_buffer_region region{buffer.offset, buffer.block_size - buffer.offset};
    return create("viewing a buffer", OPENCL(clReleaseMemObject), OPENCL(clCreateSubBuffer),
                  static_cast<cl_mem>(buffer.memory), CL_MEM_READ_WRITE,
                  CL_BUFFER_CREATE_TYPE_REGION, &region);
  }

  std::shared_ptr<Context> on_;
  Owned<cl_program> program_;
  Owned<cl_kernel> kernel_;
};

} // namespace

Kernel opencl(Source source) {
  return {{"opencl", [](int index) { return std::make_unique<OpenClDevice>(index); },
           opencl_survives_fork},
          compiler_of<OpenClProgram>(std::move(source))};
}

} // namespace culpa::golden

#else

culpa::golden::Kernel culpa::golden::opencl(Source) {
  throw Unavailable(
      "this culpa was built without OpenCL; install opencl-c-headers and build again");
}

#endif
