// Three kernels as their author would write them. They know nothing of culpa.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

template <typename T>
void matmul(const T* a, const T* b, T* c, int64_t m, int64_t k, int64_t n, int64_t tile) {
  for (int64_t row = 0; row < m; ++row)
    for (int64_t left = 0; left < n; left += tile) {
      std::vector<float> sums(std::min(tile, n - left));
      for (int64_t i = 0; i < k; ++i)
        for (size_t j = 0; j < sums.size(); ++j)
          sums[j] += static_cast<float>(a[row * k + i]) * static_cast<float>(b[i * n + left + j]);
      for (size_t j = 0; j < sums.size(); ++j)
        c[row * n + left + j] = static_cast<T>(sums[j]);
    }
}

template <typename T>
void softmax(const T* x, T* y, int64_t rows, int64_t n) {
  for (; rows > 0; --rows, x += n, y += n) {
    float peak = -INFINITY, sum = 0;
    for (int64_t i = 0; i < n; ++i)
      peak = std::max(peak, static_cast<float>(x[i]));
    for (int64_t i = 0; i < n; ++i)
      sum += std::exp(static_cast<float>(x[i]) - peak);
    for (int64_t i = 0; i < n; ++i)
      y[i] = static_cast<T>(std::exp(static_cast<float>(x[i]) - peak) / sum);
  }
}

/// Each row has one scale. A byte holds two signed weights, the low half first.
template <typename T>
void dequantise(const uint8_t* packed, const T* scales, T* y, int64_t rows, int64_t n) {
  for (int64_t i = 0; i < rows * n; ++i) {
    const int nibble = packed[i / 2] >> (i % 2 * 4) & 15;
    y[i] = static_cast<T>(static_cast<float>((nibble ^ 8) - 8) * static_cast<float>(scales[i / n]));
  }
}
