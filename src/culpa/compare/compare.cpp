// The elements are split into shards, one thread's task each. A shard is read in windows that fit
// the second-level cache, and a window is summarised block by block. The pass only learns which
// blocks hold the worst errors; those few are read again at the end for the positions.
#include "culpa/compare/compare.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "culpa/compare/summary.h"
#include "culpa/support/error.h"
#include "culpa/support/machine.h"
#include "culpa/support/parallel.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

constexpr int64_t window_size = 64 * block_size;
constexpr int64_t max_shards = 256;
/// Less work than this does not pay for starting a thread.
constexpr size_t min_shards_per_thread = 2;

constexpr WorstError Summary::* error_kinds[] = {&Summary::absolute, &Summary::relative,
                                                 &Summary::ulps};

/// Presents ranges of a tensor as aligned vectors, copying only those that are not.
class WindowReader {
public:
  explicit WindowReader(const Tensor& tensor) : tensor_(tensor) {}

  /// The window is valid until the next one is read. Requires that `first` is even.
  Tensor read(int64_t first, int64_t size) {
    const DType dtype = tensor_.dtype();
    const bool is_aligned = reinterpret_cast<uintptr_t>(tensor_.data()) % item_size(dtype) == 0;
    if (tensor_.is_contiguous() && is_aligned)
      return {
          tensor_.storage(), (tensor_.bit_offset() + first * bit_width(dtype)) / 8, dtype, {size}};
    if (!buffer_)
      buffer_ = Storage::allocate(std::min(window_size, tensor_.size()) * item_size(dtype));
    gather(tensor_, first, size, buffer_->mutable_data());
    return view_items(buffer_, 0, dtype, {size});
  }

private:
  const Tensor& tensor_;
  std::shared_ptr<Storage> buffer_;
};

/// Equal errors must rank equally, whether their blocks were measured in floats or in doubles.
double rank_of(double error, DType dtype) {
  const bool fits_float = dtype == DType::Float32 || bit_width(dtype) <= 16;
  return fits_float && error <= std::numeric_limits<float>::max() ? static_cast<float>(error)
                                                                  : error;
}

/// Every position in the summary is `position`, the block's start in the whole tensor.
Summary summarize_block(const Block& block, int64_t position, Tolerance tolerance) {
  std::optional<Summary> summary = summarize_simd(block, tolerance);
  if (!summary)
    summary = summarize_scalar(block, tolerance);
  for (const auto kind : error_kinds)
    *summary.*kind = {rank_of((*summary.*kind).error, block.expected.dtype()), position};
  summary->first_mismatch = summary->mismatches() > 0 ? position : -1;
  return *summary;
}

Summary summarize_shard(const Block& shard, Tolerance tolerance) {
  WindowReader actual_reader(shard.actual), expected_reader(shard.expected);
  Summary summary;
  for (int64_t done = 0; done < shard.size; done += window_size) {
    const int64_t start = shard.first + done, size = std::min(window_size, shard.size - done);
    const Tensor actual = actual_reader.read(start, size);
    const Tensor expected = expected_reader.read(start, size);
    for (int64_t first = 0; first < size; first += block_size) {
      const Block block{actual, expected, first, std::min(block_size, size - first)};
      summary.append(summarize_block(block, start + first, tolerance));
    }
  }
  return summary;
}

size_t thread_count(size_t shards, unsigned limit) {
  const size_t useful = shards / min_shards_per_thread;
  if (useful <= 1)
    return 1;
  return std::min<size_t>(useful, limit ? limit : usable_cpus());
}

/// Shards depend on the size alone and add up in order, so threads cannot change the rounding.
Summary summarize(const Tensor& actual, const Tensor& expected, Tolerance tolerance,
                  unsigned threads) {
  const int64_t size = expected.size();
  const int64_t shard_size = window_size * (1 + (size - 1) / (window_size * max_shards));
  std::vector<Summary> shards((size + shard_size - 1) / shard_size);
  parallel_for(shards.size(), thread_count(shards.size(), threads), [&](size_t i) {
    const int64_t first = static_cast<int64_t>(i) * shard_size;
    shards[i] =
        summarize_shard({actual, expected, first, std::min(shard_size, size - first)}, tolerance);
  });

  Summary total;
  for (const Summary& shard : shards)
    total.append(shard);
  return total;
}

/// Replaces each block that the summary points to by the exact position within it.
void locate(Summary& summary, const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  int64_t scanned = -1;
  Summary exact;
  const auto scan = [&](int64_t first) -> const Summary& {
    const int64_t size = std::min(block_size, expected.size() - first);
    if (std::exchange(scanned, first) != first)
      exact = find_errors({actual, expected, first, size}, tolerance);
    return exact;
  };
  if (summary.first_mismatch >= 0)
    summary.first_mismatch = scan(summary.first_mismatch).first_mismatch;
  for (const auto kind : error_kinds)
    if ((summary.*kind).index >= 0)
      summary.*kind = scan((summary.*kind).index).*kind;
}

} // namespace

Tolerance default_tolerance(DType dtype) {
  switch (component_of(dtype)) {
  case DType::Float16:
  case DType::TFloat32:
    return {.rtol = 1e-3, .atol = 1e-5};
  case DType::BFloat16:
    return {.rtol = 1.6e-2, .atol = 1e-5};
  case DType::Float32:
    return {.rtol = 1.3e-6, .atol = 1e-5};
  case DType::Float64:
    return {.rtol = 1e-7, .atol = 1e-7};
  default:
    return {};
  }
}

Comparison compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance,
                   unsigned threads) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape())
    throw Error("cannot compare {} with {}", describe(actual), describe(expected));
  if (!(tolerance.rtol >= 0) || !(tolerance.atol >= 0))
    throw Error("expected tolerances of zero or more, found rtol {} and atol {}", tolerance.rtol,
                tolerance.atol);
  Summary summary = summarize(actual, expected, tolerance, threads);
  locate(summary, actual, expected, tolerance);
  return summary.to_comparison(expected.size());
}

} // namespace culpa
