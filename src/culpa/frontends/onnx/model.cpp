#include "culpa/frontends/onnx/onnx.h"
#include "culpa/frontends/onnx/operand_rules.h"
#include "culpa/frontends/onnx/writer.h"
#include "culpa/support/error.h"
#include "culpa/support/file_kind.h"
#include "culpa/support/hash.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/storage.h"

namespace culpa::onnx {
namespace {

/// Well below protobuf's limit of 2 GiB. Whoever reads the file holds it in memory.
constexpr size_t kMaxInlineBytes = size_t{256} << 20;

bool fits_inline(std::span<const Cut> cuts) {
  size_t bytes = 0;
  for (const Cut& cut : cuts)
    for (const ValueId id : cut.constants)
      if (const Tensor* tensor = cut.values->find(id))
        bytes += tensor->byte_size();
  return bytes <= kMaxInlineBytes;
}

class OnnxModel final : public Model {
public:
  OnnxModel(const fs::path& path, const Strings& fed, std::shared_ptr<Scratch> scratch)
      : path_(fs::absolute(path).lexically_normal()),
        model_(Storage::map(path), path_.parent_path(), fed), scratch_(std::move(scratch)),
        weights_(scratch_->new_path(".weights")) {}

  std::string format() const override { return "onnx"; }
  const Graph& graph() const override { return model_.graph; }
  const Values& constants() const override { return model_.constants; }

  std::string fingerprint() const override {
    Hash hash;
    hash.add(model_.file->bytes());
    for (const std::string_view tensor : model_.proto.graph.initializers)
      hash.add(model_.tensors.external_data(tensor).value_or(""));
    return hash.hex();
  }

  Strings notes() const override {
    if (!model_.has_duplicate_node_names)
      return {};
    return {"Some nodes share a name, which runtimes refuse, so the repeats were numbered before "
            "the model was run."};
  }

  Program assemble(std::span<const Cut> cuts, WriteOptions options) const override {
    const Cut& first = cuts.front();
    if (first.is_untouched && first.outputs == graph().outputs() &&
        !model_.has_duplicate_node_names)
      return original_file(first);
    const bool is_inline = options.stand_alone && fits_inline(cuts);
    return temporary(write_program(model_, cuts, scratch_->new_path(".onnx"),
                                   is_inline ? nullptr : &weights_, options.anonymous));
  }

  Program save(const Cut& cut, const fs::path& folder, bool anonymous) const override {
    TensorFile weights(folder / "model.onnx.data");
    return write_program(model_, {&cut, 1}, folder / "model.onnx",
                         fits_inline({&cut, 1}) ? nullptr : &weights, anonymous);
  }

  std::vector<Body> open(NodeId node, const Values& values,
                         const Evaluate& evaluate) const override {
    return open_bodies(model_, node, values, evaluate, std::bind_front(&OnnxModel::load, this));
  }

  std::optional<std::string> why_invalid(const Values& values) const override {
    return onnx::why_invalid(model_, values);
  }
  bool may_be_undefined(const Values& values, const NodeSet& nodes) const override {
    return onnx::may_be_undefined(model_, values, nodes);
  }

  Body control() const override {
    const Tensor zeros(DType::Float32, {1, 2});
    Message graph;
    graph.add(GraphTag::Name, "control")
        .add(GraphTag::Node, make_node("Identity", {"x"}, "y"))
        .add(GraphTag::Input, make_value_info("x", zeros.dtype(), pinned(zeros.shape())))
        .add(GraphTag::Output, make_value_info("y", zeros.dtype(), pinned(zeros.shape())));
    return {load(wrap_graph(model_, graph).encoded()), {{{"x", zeros}}}};
  }

  Program splice_with(const OnnxModel& other, const Splice& splice) const {
    return temporary(
        write_splice({&model_, &other.model_}, splice, scratch_->new_path(".onnx"), weights_));
  }

private:
  std::shared_ptr<const Model> load(std::string_view bytes) const {
    const fs::path path = scratch_->new_path(".onnx");
    write_file(path, bytes);
    return std::make_shared<const OnnxModel>(path, Strings(), scratch_);
  }

  /// Runtimes refuse external data that is reached through a link, as it is in a download cache, so
  /// they get a copy. The reader has already checked where the links lead.
  Program without_links() const {
    Program files{.file = path_, .attachments = model_.tensors.external_files()};
    const fs::path folder = path_.parent_path();
    const auto is_linked = [&](const fs::path& file) {
      return fs::canonical(file) != fs::canonical(folder) / file.lexically_relative(folder) ||
             fs::hard_link_count(file) > 1;
    };
    if (files.attachments.empty() ||
        (!fs::is_symlink(path_) && std::ranges::none_of(files.attachments, is_linked)))
      return files;
    const fs::path copies = scratch_->new_path(".model");
    const auto copy = [&](fs::path& file) {
      const std::shared_ptr<Storage> content = Storage::map(file);
      file = copies / file.lexically_relative(folder);
      if (!is_within(file.lexically_normal(), copies))
        throw Error("external data is named by a path that leaves {}; expected a file within it",
                    folder.string());
      fs::create_directories(file.parent_path());
      write_file(file, content->bytes());
    };
    copy(files.file);
    std::ranges::for_each(files.attachments, copy);
    return files;
  }

  Program original_file(const Cut& whole) const {
    std::call_once(has_files_, [&] { files_ = without_links(); });
    Program program = files_;
    for (const ValueId id : whole.inputs)
      program.inputs.push_back(graph().value(id).name);
    for (const ValueId id : whole.outputs)
      program.outputs.push_back(graph().value(id).name);
    return program;
  }

  fs::path path_;
  Imported model_;
  std::shared_ptr<Scratch> scratch_;
  mutable TensorFile weights_;
  mutable std::once_flag has_files_;
  mutable Program files_;
};

/// Why bytes that do not parse might have been taken for a model.
std::string likely_cause(std::string_view bytes) {
  if (bytes.starts_with('\x08'))
    return "it starts like one, but is truncated or damaged";
  const std::string_view kind = kind_of_file(bytes);
  return fmt::format("it is {}", kind.empty() ? "some other kind of file" : kind);
}

[[noreturn]] void refuse_file(const fs::path& path, std::string_view bytes) {
  throw Error("{} is not an ONNX model: {}; expected a ModelProto in protobuf's binary format",
              path.string(), likely_cause(bytes));
}

} // namespace

Program assemble(const Model& first, const Model& second, const Splice& splice) {
  return dynamic_cast<const OnnxModel&>(first).splice_with(dynamic_cast<const OnnxModel&>(second),
                                                           splice);
}

std::shared_ptr<const Model> read_model(const fs::path& path, const Strings& fed) {
  const std::shared_ptr<Storage> file = Storage::map(path);
  auto scratch = std::make_shared<Scratch>();
  try {
    return std::make_shared<const OnnxModel>(path, fed, std::move(scratch));
  } catch (const protozero::exception&) {
    refuse_file(path, file->bytes());
  } catch (const Error& error) {
    // Other kinds of file can happen to parse as protobuf.
    if (!file->bytes().starts_with('\x08') && !kind_of_file(file->bytes()).empty())
      refuse_file(path, file->bytes());
    throw Error("{}: {}", path.string(), error.what());
  }
}

Frontend frontend() {
  const auto load = [](const LoadRequest& request) {
    return LoadedModel{.parts = {{read_model(request.model)}},
                       .with_inputs = std::bind_front(read_model, fs::path(request.model))};
  };
  return {.format = "onnx",
          .title = "ONNX",
          .recognises = [](std::string_view name) { return name.ends_with(".onnx"); },
          .load = load,
          .extension = ".onnx",
          .checks_conversions = true};
}

} // namespace culpa::onnx
