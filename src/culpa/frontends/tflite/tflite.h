// The front end for LiteRT's .tflite files.
#pragma once

#include "culpa/graph/frontend.h"

namespace culpa::tflite {

/// It takes FILE.tflite, of which each signature is a graph, or FILE.tflite:SIGNATURE.
Frontend frontend();

} // namespace culpa::tflite
