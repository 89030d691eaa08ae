#include <algorithm>

#include "culpa/frontends/tflite/builder.h"
#include "culpa/frontends/tflite/tflite.h"
#include "culpa/frontends/tflite/writer.h"
#include "culpa/support/error.h"
#include "culpa/support/hash.h"
#include "culpa/support/scratch.h"

namespace culpa::tflite {
namespace {

constexpr std::string_view kExtension = ".tflite", kBeforeSignature = ".tflite:";

class TfliteModel final : public Model {
public:
  TfliteModel(Imported model, std::shared_ptr<Scratch> scratch)
      : model_(std::move(model)), scratch_(std::move(scratch)) {}

  std::string format() const override { return "tflite"; }
  const Graph& graph() const override { return model_.graph; }
  const Values& constants() const override { return model_.constants; }

  std::string fingerprint() const override {
    return Hash()
        .add(model_.file->storage()->bytes())
        .add(model_.subgraph_index)
        .add(model_.form == Quantised::AsReals)
        .hex();
  }

  Program assemble(std::span<const Cut> cuts, WriteOptions options) const override {
    const Cut& first = cuts.front();
    if (!is_the_file_itself(first) || options.anonymous)
      return temporary(
          write_program(model_, cuts, scratch_->new_path(kExtension), options.anonymous));
    Program program{model_.file->storage()->file()};
    for (const ValueId id : first.inputs)
      program.inputs.push_back(graph().value(id).name);
    for (const ValueId id : first.outputs)
      program.outputs.push_back(graph().value(id).name);
    return program;
  }

  Program save(const Cut& cut, const fs::path& folder, bool anonymous) const override {
    return write_program(model_, {&cut, 1}, folder / "model.tflite", anonymous);
  }

  Body control() const override {
    const Tensor zeros(DType::Float32, {1, 2});
    FileBuilder builder;
    FileBuilder::Subgraph& main = builder.subgraph(0);
    main.inputs = {main.add_tensor(make_tensor_table("x", zeros.dtype(), zeros.shape()))};
    main.outputs = {builder.add_op(main, "RELU", main.inputs,
                                   make_tensor_table("y", zeros.dtype(), zeros.shape()))};
    const fs::path path = scratch_->new_path(kExtension);
    builder.write(path);
    Imported model(std::make_shared<const File>(Storage::map(path)), nullptr,
                   Quantised::AsIntegers);
    return {std::make_shared<const TfliteModel>(std::move(model), scratch_), {{{"x", zeros}}}};
  }

private:
  /// An accelerator compiles for the shapes in the file, so other sizes need a copy.
  bool is_the_file_itself(const Cut& cut) const {
    const auto is_as_declared = [&](ValueId id) {
      const Tensor* tensor = cut.values->find(id);
      return !model_.crosses_as_reals(id) &&
             (!tensor || tensor->shape() == shape_of(model_.tensor(id)));
    };
    return cut.is_untouched && model_.subgraph_index == 0 && cut.outputs == graph().outputs() &&
           std::ranges::all_of(cut.inputs, is_as_declared) &&
           std::ranges::none_of(cut.outputs, std::bind_front(&Imported::crosses_as_reals, &model_));
  }

  Imported model_;
  std::shared_ptr<Scratch> scratch_;
};

/// Those of the key, or all if that is empty. Null stands for a file that has none.
std::vector<const Table*> signatures_of(const File& file, const std::string& key) {
  std::vector<const Table*> chosen;
  Strings keys;
  for (const Table& signature : file.model().tables(ModelField::Signatures))
    if (keys.emplace_back(signature.bytes(SignatureField::Key)) == key || key.empty())
      chosen.push_back(&signature);
  if (chosen.empty() && !key.empty())
    throw Error("it has no signature '{}'; expected {}", key,
                keys.empty() ? "none" : list_in_words(keys));
  return chosen.empty() ? std::vector<const Table*>{nullptr} : chosen;
}

LoadedModel load(const LoadRequest& request) {
  const size_t at = lower_case(request.model).rfind(kBeforeSignature);
  const bool has_key = at != std::string::npos && !lower_case(request.model).ends_with(kExtension);
  const std::string path =
      has_key ? request.model.substr(0, at + kExtension.size()) : request.model;
  std::shared_ptr<Storage> bytes = Storage::map(path);
  const auto scratch = std::make_shared<Scratch>();
  const bool is_alone = request.role == LoadRequest::Role::Alone;
  try {
    const auto file = std::make_shared<const File>(std::move(bytes));
    LoadedModel loaded{.how_to_choose = fmt::format("name a signature, as in {}:KEY", path)};
    for (const Table* signature :
         signatures_of(*file, has_key ? request.model.substr(path.size() + 1) : ""))
      loaded.parts.push_back({std::make_shared<const TfliteModel>(
          Imported(file, signature, is_alone ? Quantised::AsIntegers : Quantised::AsReals),
          scratch)});
    if (!is_alone)
      loaded.only_part("it cannot be compared with another");
    return loaded;
  } catch (const Error& error) {
    throw Error("{}: {}", path, error.what());
  }
}

} // namespace

Frontend frontend() {
  return {.format = "tflite",
          .title = "LiteRT",
          .recognises =
              [](std::string_view name) {
                return name.ends_with(kExtension) || contains(name, kBeforeSignature);
              },
          .load = load,
          .extension = std::string(kExtension)};
}

} // namespace culpa::tflite
