// With -DHALF the tensors are float16, which OpenCL can load and store on every device.
#ifdef HALF
typedef half T;
#define LOAD(tensor, i) vload_half(i, tensor)
#define STORE(tensor, i, value) vstore_half(value, i, tensor)
#else
typedef float T;
#define LOAD(tensor, i) tensor[i]
#define STORE(tensor, i, value) tensor[i] = value
#endif

#ifdef TILE_K
kernel void matmul(global const T* a, global const T* b, global T* c, int m, int k, int n) {
  local float a_tile[TILE_K][TILE_K], b_tile[TILE_K][TILE_K];
  const int x = get_local_id(0), y = get_local_id(1);
  const int column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int start = 0; start < k; start += TILE_K) {
    a_tile[y][x] = row < m && start + x < k ? LOAD(a, row * k + start + x) : 0;
    b_tile[y][x] = column < n && start + y < k ? LOAD(b, (start + y) * n + column) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TILE_K; ++i)
      sum += a_tile[y][i] * b_tile[i][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < m && column < n)
    STORE(c, row * n + column, sum);
}
#endif

kernel void softmax(global const T* x, global T* y, int rows, int n) {
  const int start = get_global_id(0) * n;
  float peak = -INFINITY, sum = 0;
  for (int i = start; i < start + n; ++i)
    peak = fmax(peak, LOAD(x, i));
  for (int i = start; i < start + n; ++i)
    sum += exp(LOAD(x, i) - peak);
  for (int i = start; i < start + n; ++i)
    STORE(y, i, exp(LOAD(x, i) - peak) / sum);
}

kernel void dequantise(global const uchar* packed, global const T* scales, global T* y, int rows,
                       int n) {
  const int i = get_global_id(0), nibble = packed[i / 2] >> (i % 2 * 4) & 15;
  STORE(y, i, ((nibble ^ 8) - 8) * LOAD(scales, i / n));
}
