#include "culpa/tensor/npy.h"
#include "fuzz.h"

void culpa::fuzz::parse(const std::shared_ptr<Storage>& file) {
  touch(view_npy(file, 0, file->size(), [] { return DType::Int4; }));
}
