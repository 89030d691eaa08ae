#include "culpa/support/file_kind.h"

#include <array>

#include "culpa/support/text.h"

namespace culpa {
namespace {

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr auto kMagics = std::to_array<Magic>({
    {0, "version https://git-lfs", "a Git LFS pointer, and `git lfs pull` fetches the real file"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch or NumPy file"},
    {0, "\x1f\x8b", "a gzip file, which `gunzip` unpacks"},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard file, which `unzstd` unpacks"},
    {0, "\3757zXZ", "an xz file, which `unxz` unpacks"},
    {257, "ustar", "a tar archive, which `tar xf` unpacks"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
    {0, "GGUF", "a GGUF model"},
    {4, "ORTM", "in ONNX Runtime's .ort format, so use the .onnx file that it was made from"},
    {4, "TFL3", "a LiteRT model, whose name must end in .tflite"},
    {4, "ET12", "an ExecuTorch (.pte) program"},
});

/// A model's header is at the start of each of its text forms.
constexpr size_t kHeaderBytes = 512;

} // namespace

std::string_view kind_of_file(std::string_view bytes) {
  for (const auto& [offset, magic, kind] : kMagics)
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic))
      return kind;
  const std::string header = lower_case(bytes.substr(0, kHeaderBytes));
  if (contains(header, "ir_version") || contains(header, "irversion"))
    return "an ONNX model as text, which `onnx.load` reads and `onnx.save` can write as binary";
  if (contains(header, "<!doctype html") || contains(header, "<html"))
    return "a web page, such as a failed download leaves";
  return {};
}

} // namespace culpa
