#include "culpa/golden/nvrtc.h"

#include <algorithm>
#include <cstdlib>

#include "culpa/golden/library.h"
#include "culpa/support/file.h"

namespace culpa::golden {
namespace {

// The functions are declared here so that building culpa needs no CUDA toolkit.
using Handle = void*;

Strings candidates() {
  if (const char* chosen = std::getenv("CULPA_NVRTC"); chosen && *chosen)
    return {chosen};
  Strings names = {"libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12"};
  for (const char* root : {static_cast<const char*>(std::getenv("CUDA_HOME")), "/usr/local/cuda"})
    if (root)
      names.push_back(fs::path(root) / "lib64" / names.front());
  return names;
}

const SharedLibrary& nvrtc() {
  static const SharedLibrary library(
      candidates(),
      "install the CUDA toolkit or nvidia-cuda-nvrtc, or set CULPA_NVRTC to its path");
  return library;
}

class Compilation {
public:
  explicit Compilation(const Source& source) {
    using Create = int(Handle*, const char*, const char*, int, const char**, const char**);
    if (nvrtc().find<Create>("nvrtcCreateProgram")(&program_, source.text.c_str(), "kernel.cu", 0,
                                                   nullptr, nullptr) != 0)
      throw Unavailable("NVRTC cannot read the source");
  }
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation() { destroy_(&program_); }

  template <typename... Args>
  int call(const char* function, Args... args) const {
    return nvrtc().find<int(Handle, Args...)>(function)(program_, args...);
  }

  std::string fetch(const char* get_size, const char* get) const {
    size_t size = 0;
    call(get_size, &size);
    std::string bytes(size, '\0');
    if (size > 0)
      call(get, bytes.data());
    return bytes;
  }

private:
  Handle program_ = nullptr;
  int (*destroy_)(Handle*) = nvrtc().find<int(Handle*)>("nvrtcDestroyProgram");
};

bool can_target(int capability) {
  int count = 0;
  nvrtc().find<int(int*)>("nvrtcGetNumSupportedArchs")(&count);
  std::vector<int> known(count);
  nvrtc().find<int(int*)>("nvrtcGetSupportedArchs")(known.data());
  return std::ranges::count(known, capability) > 0;
}

bool names_architecture(const std::string& option) {
  return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
}

} // namespace

CudaBinary compile_cuda(const Source& source, Strings options, int capability) {
  if (std::ranges::none_of(options, names_architecture) && can_target(capability))
    options.push_back(fmt::format("-arch=sm_{}", capability));
  // Where the toolkit and the wheels of CUDA 12 and 13 keep cuda_fp16.h and its like.
  for (const char* folder : {"include", "include/cccl", "../cuda_runtime/include"})
    options.push_back("-I" + (nvrtc().path().parent_path().parent_path() / folder).string());
  std::vector<const char*> words;
  for (const std::string& option : options)
    words.push_back(option.c_str());

  const Compilation compilation(source);
  compilation.call("nvrtcAddNameExpression", source.entry.c_str());
  if (compilation.call("nvrtcCompileProgram", static_cast<int>(words.size()), words.data()) != 0)
    throw Error("{}",
                trim(compilation.fetch("nvrtcGetProgramLogSize", "nvrtcGetProgramLog").c_str()));
  const char* entry = nullptr;
  if (compilation.call("nvrtcGetLoweredName", source.entry.c_str(), &entry) != 0)
    throw Error("the source has no kernel '{}'", source.entry);
  // A driver refuses PTX from a later NVRTC than its own, but takes machine code.
  const std::string cubin = compilation.fetch("nvrtcGetCUBINSize", "nvrtcGetCUBIN");
  return {cubin.empty() ? compilation.fetch("nvrtcGetPTXSize", "nvrtcGetPTX") : cubin, entry};
}

} // namespace culpa::golden
