#include "culpa/job/subject.h"

#include "culpa/hunt/inputs.h"
#include "culpa/onnx/onnx.h"
#include "culpa/support/error.h"
#include "culpa/tensor/npy.h"

namespace culpa {
namespace {

Sample read_sample(const fs::path& path, const Graph& graph) {
  std::map<std::string, DType> dtypes;
  for (const Input& input : graph.inputs())
    dtypes[graph.value(input.value).name] = input.dtype;
  if (lower_case(path.extension().string()) != ".npy")
    return read_npz(path, dtypes);
  if (dtypes.size() != 1)
    throw Error(
        "{} holds one array, but the model has {}; expected an .npz file with an array for each",
        path.string(), counted(dtypes.size(), "input"));
  return {{dtypes.begin()->first, read_npy(path, dtypes.begin()->second)}};
}

Subject read_subject(const HuntJob& job, const Host& host) {
  if (job.backward && (format_of(job) != "torch" || job.options.target.name != "inductor"))
    throw Error(
        "gradients cannot be checked on {}; expected a PyTorch model and the target inductor",
        job.options.target.name);
  if (format_of(job) == "onnx")
    return {{{onnx::read_model(job.model)}}};
  if (!host.load_torch)
    throw Error(
        "{} is a PyTorch model, which this build cannot read; expected an ONNX model, or the "
        "culpa command of the Python package",
        job.model);
  return host.load_torch(job);
}

} // namespace

std::string format_of(const HuntJob& job) {
  const std::string name = lower_case(job.model);
  const bool is_torch =
      name.empty() || name.ends_with(".pt2") || name.ends_with(".py") || contains(name, ".py:");
  return is_torch ? "torch" : "onnx";
}

Subject load_subject(HuntJob& job, const Host& host) {
  Subject subject = read_subject(job, host);
  if (job.samples.empty() && job.input_files.empty())
    return subject;
  if (subject.parts.size() > 1)
    throw Error("the model is {} graphs, so inputs cannot be given by name; expected none",
                subject.parts.size());

  std::shared_ptr<const Model>& model = subject.parts.front().model;
  Strings origins(job.samples.size(), "`inputs`");
  for (const fs::path& path : job.input_files) {
    job.samples.push_back(read_sample(path, model->graph()));
    origins.push_back(path.string());
  }
  // The further inputs may override initializers.
  if (format_of(job) == "onnx" && job.samples.front().size() > model->graph().inputs().size()) {
    Strings fed;
    for (const NamedTensor& input : job.samples.front())
      fed.push_back(input.name);
    model = onnx::read_model(job.model, fed);
  }
  for (size_t k = 0; k < job.samples.size(); ++k)
    check_sample(model->graph(), job.samples[k], origins[k]);
  return subject;
}

} // namespace culpa
