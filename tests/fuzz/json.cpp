#include "culpa/files/formats.h"
#include "fuzz.h"

void culpa::fuzz::parse(const std::shared_ptr<Storage>& file) {
  for (const Sample& sample :
       parse_json_samples(file->bytes(), "x", [](const std::string&) { return DType::Int4; }))
    touch(sample);
}
