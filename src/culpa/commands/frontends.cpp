#include "culpa/commands/job.h"
#include "culpa/frontends/onnx/onnx.h"
#include "culpa/frontends/tflite/tflite.h"
#include "culpa/frontends/torch/pytorch.h"

namespace culpa {

Frontends builtin_frontends() {
  return {onnx::frontend(), pytorch::frontend(), tflite::frontend()};
}

} // namespace culpa
