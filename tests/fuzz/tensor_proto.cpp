#include "culpa/files/formats.h"
#include "fuzz.h"

void culpa::fuzz::parse(const std::shared_ptr<Storage>& file) {
  touch(parse_tensor_proto(file, "x", "/no such folder").tensor);
}
