#include "culpa/backend/catalog.h"

#include <array>

#include "culpa/support/error.h"
#include "culpa/support/text.h"

namespace culpa {

std::span<const CatalogEntry> catalog() {
  static constexpr auto kEntries = std::to_array<CatalogEntry>({
      {"onnxruntime", "onnx", "onnxruntime", "onnxruntime", "onnxruntime:opt=none",
       TrustLevel::Plain},
      {"openvino", "onnx", "openvino", "openvino", "openvino:precision=f32"},
      {"onnx", "onnx", "onnx", "onnx", "onnx", TrustLevel::Plain},
      {"tvm", "onnx", "tvm", "apache-tvm onnx", "tvm"},
      {"iree", "onnx", "iree", "iree-base-compiler iree-base-runtime onnx", "iree"},
      {"exec", "onnx", "command"},
      {"eager", "torch", "eager", "torch", "eager", TrustLevel::Definitive},
      {"inductor", "torch", "inductor", "torch"},
      {"litert", "torch", "litert", "litert-torch"},
      {"onnxruntime", "torch", "torch_onnxruntime", "onnxruntime torch onnxscript"},
      {"openvino", "torch", "torch_openvino", "openvino torch onnxscript"},
      {"onnx", "torch", "torch_onnx", "onnx torch onnxscript"},
      {"tvm", "torch", "torch_tvm", "apache-tvm torch"},
      {"iree", "torch", "torch_iree", "iree-base-compiler iree-base-runtime torch"},
      {"tvm", "tvm-kernel", "tvm_kernel", "apache-tvm"},
      {"launcher", "launcher", "launcher"},
      {"launcher", "torch-launcher", "torch_launcher"},
      {"packages", "", "packages"},
      {"function", "torch", "function"},
  });
  return kEntries;
}

const CatalogEntry& find_in_catalog(std::string_view name, std::string_view format) {
  Strings known;
  for (const CatalogEntry& entry : catalog()) {
    if (entry.format != format)
      continue;
    if (entry.name == name)
      return entry;
    known.emplace_back(entry.name);
  }
  throw Error("unknown back end '{}' for {}; expected one of {}", name,
              format == "onnx"    ? "ONNX models"
              : format == "torch" ? "PyTorch models"
                                  : "this kernel",
              join(known));
}

} // namespace culpa
