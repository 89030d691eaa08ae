// What OpenCL and CUDA share: a source's defaults, and its builds.
#pragma once

#include <map>

#include "culpa/golden/source.h"
#include "culpa/support/text.h"

namespace culpa::golden {

Grid grid_for(const Source& source, const Launch& launch);
bool is_empty(const Grid& grid);
std::vector<Scalar> scalars_for(const Source& source, const Launch& launch);
Strings options_for(const Source& source, const Launch& example);
/// Throws `Unavailable` unless the kernel declares an argument for each tensor and scalar.
void require_argument_count(size_t declared, size_t tensors, size_t scalars);

/// A `Kernel::compile` that makes one `Program` for each device and set of options, since sizes
/// reach a source as arguments. A program lives as long as its launchers do.
template <typename Program>
auto compiler_of(Source source) {
  using Key = std::pair<int, Strings>;
  return [source = std::move(source), programs = std::map<Key, std::weak_ptr<Program>>()](
             const Launch& example) mutable -> Launcher {
    const Key key(example.device_index, options_for(source, example));
    std::shared_ptr<Program> program = programs[key].lock();
    if (!program)
      programs[key] = program = std::make_shared<Program>(source, key.first, key.second);
    return [program, source](const Launch& launch) {
      if (const Grid grid = grid_for(source, launch); !is_empty(grid))
        program->launch(launch, grid, scalars_for(source, launch));
    };
  };
}

} // namespace culpa::golden
