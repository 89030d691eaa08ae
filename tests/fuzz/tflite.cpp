#include "culpa/frontends/tflite/writer.h"
#include "culpa/support/scratch.h"
#include "fuzz.h"

void culpa::fuzz::parse(const std::shared_ptr<Storage>& file) {
  static Scratch scratch;
  const auto read = std::make_shared<const tflite::File>(file);
  const std::span<const tflite::Table> signatures =
      read->model().tables(tflite::ModelField::Signatures);
  const tflite::Imported model(read, signatures.empty() ? nullptr : &signatures.back(),
                               tflite::Quantised::AsReals);
  for (ValueId id = 0; id < model.graph.values().size(); ++id)
    if (const Tensor* constant = model.constants.find(id))
      touch(*constant);
  const Cut whole = untouched(model.graph, std::make_shared<Values>(model.constants));
  tflite::write_program(model, {&whole, 1}, scratch.folder() / "model.tflite", /*anonymous=*/false);
}
