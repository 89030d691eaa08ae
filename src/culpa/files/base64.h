// Base64 with padding, as in RFC 4648. Private to this layer.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "culpa/tensor/storage.h"

namespace culpa {

std::string encode_base64(std::string_view bytes);
/// Throws `Error`.
std::shared_ptr<Storage> decode_base64(std::string_view text);

} // namespace culpa
