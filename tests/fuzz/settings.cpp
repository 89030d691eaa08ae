#include "culpa/commands/settings.h"
#include "fuzz.h"

void culpa::fuzz::parse(const std::shared_ptr<Storage>& file) {
  const std::string_view bytes = file->bytes();
  if (bytes.empty())
    return;
  const std::string text(bytes.substr(1));
  switch (bytes.front()) {
  case 's': {
    const Spec spec = Spec::parse(text);
    if (Spec::parse(spec.text()).options != spec.options)
      std::abort();
    break;
  }
  case 't':
    parse_tolerance({text}, "--rtol");
    break;
  case 'i':
    parse_shapes({text}, "--input-shapes");
    break;
  case 'h': {
    std::map<std::string, TensorHint> hints;
    parse_raw_shapes(hints, {text}, "--shape");
    break;
  }
  case 'r':
    parse_ranges({text}, "--val-range");
    break;
  default:
    parse_bytes(text, "--max-memory");
  }
}
