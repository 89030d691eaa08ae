#include "culpa/tensor/npy.h"
#include "fuzz.h"

void culpa::fuzz::parse(const std::shared_ptr<Storage>& file) {
  touch(view_npz(file, [](const std::string&) { return DType::Int4; }));
}
