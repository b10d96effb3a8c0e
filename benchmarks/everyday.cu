// The loops of everyday.lw. Each kernel takes its inputs, then `out`, then its dimensions.
typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void
#define INDEX(i, axis, size) int i = blockIdx.axis * blockDim.axis + threadIdx.axis; if (i >= size) return;
#define INFINITY __int_as_float(0x7f800000)

KERNEL forces(const float *x, const float *y, const float *z, const float *mass, float *out, int n) {
    INDEX(i, x, n)
    float fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < n; j++) {
        float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = mass[j] * inverse * inverse * inverse;
        fx += dx * pull; fy += dy * pull; fz += dz * pull;
    }
    out[3 * i] = fx; out[3 * i + 1] = fy; out[3 * i + 2] = fz;
}

__device__ float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * expf(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

KERNEL options(const float *spot, const float *strike, const float *years, float rate, float sigma, float *out, int n) {
    INDEX(i, x, n)
    float spread = sigma * sqrtf(years[i]);
    float d1 = (logf(spot[i] / strike[i]) + (rate + 0.5f * sigma * sigma) * years[i]) / spread;
    out[i] = spot[i] * normal_cdf(d1) - strike[i] * expf(-rate * years[i]) * normal_cdf(d1 - spread);
}

KERNEL softmax(const float *x, float *out, int h, int w) {
    __shared__ float tile[256];
    int t = threadIdx.x;
    x += (long)blockIdx.x * w; out += (long)blockIdx.x * w;
    float peak = -INFINITY, total = 0;
    for (int j = t; j < w; j += 256) peak = fmaxf(peak, x[j]);
    tile[t] = peak;
    __syncthreads();
    for (int half = 128; half > 0; half /= 2) {
        if (t < half) tile[t] = fmaxf(tile[t], tile[t + half]);
        __syncthreads();
    }
    peak = tile[0];
    __syncthreads();
    for (int j = t; j < w; j += 256) total += expf(x[j] - peak);
    tile[t] = total;
    __syncthreads();
    for (int half = 128; half > 0; half /= 2) {
        if (t < half) tile[t] += tile[t + half];
        __syncthreads();
    }
    total = tile[0];
    for (int j = t; j < w; j += 256) out[j] = expf(x[j] - peak) / total;
}

KERNEL stencil(const float *u, float *out, int d, int h, int w) {
    INDEX(k, x, w) INDEX(j, y, h) INDEX(i, z, d)
    if (0 < i && i < d - 1 && 0 < j && j < h - 1 && 0 < k && k < w - 1) {
        int at = (i * h + j) * w + k;
        float around = u[at - h * w] + u[at + h * w] + u[at - w] + u[at + w] + u[at - 1] + u[at + 1];
        out[at] = 0.4f * u[at] + 0.1f * around;
    }
}

KERNEL fractal(int most, int *out, int h, int w) {
    INDEX(j, x, w) INDEX(i, y, h)
    float cx = (float)j / w * 3.0f - 2.0f, cy = (float)i / h * 2.5f - 1.25f, x = 0, y = 0;
    int count = 0;
    while (x * x + y * y <= 4.0f && count < most) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy; x = next;
        count++;
    }
    out[i * w + j] = count;
}

KERNEL orbit(const double *start, double *out, int n) {
    INDEX(i, x, n)
    double x = start[i];
    for (int k = 0; k < 32; k++) x = 1.5 * x * (2.0 - x);
    out[i] = x;
}

KERNEL total(const float *x, float *out, int n) { INDEX(i, x, n) atomicAdd(out, x[i]); }

KERNEL histogram(const u8 *x, u32 *out, int n) { INDEX(i, x, n) atomicAdd(out + x[i], 1); }

__device__ u64 field_product(u64 a, u64 b) {
    const u64 modulus = 0xFFFFFFFF00000001ULL;
    u64 low = a * b, high = __umul64hi(a, b), top = high >> 32, middle = high & 0xFFFFFFFF;
    u64 rest = low - top;
    if (low < top) rest -= 0xFFFFFFFF;
    u64 result = rest + middle * 0xFFFFFFFF;
    if (result < rest) result += 0xFFFFFFFF;
    return result >= modulus ? result - modulus : result;
}

KERNEL squarings(const u64 *x, u64 *out, int n) {
    INDEX(i, x, n)
    u64 value = x[i];
    for (int k = 0; k < 32; k++) value = field_product(value, value);
    out[i] = value;
}

__device__ u64 rotl(u64 x, int count) { return x << count | x >> (64 - count); }

KERNEL rounds(const u64 *x, u64 *out, int n) {
    INDEX(i, x, n)
    u64 a = x[i], b = x[i] ^ 0x736F6D6570736575ULL, c = i, d = 0x7465646279746573ULL;
    for (int k = 0; k < 32; k++) {
        a += b; b = rotl(b, 13) ^ a; a = rotl(a, 32);
        c += d; d = rotl(d, 16) ^ c;
        a += d; d = rotl(d, 21) ^ a;
        c += b; b = rotl(b, 17) ^ c; c = rotl(c, 32);
    }
    out[i] = a ^ b ^ c ^ d;
}

// BN254's field, with 32-bit limbs and each reduction step merged into its row of the product.
__device__ __forceinline__ void montmul(u32 *a, const u32 *b) {
    const u32 p[8] = {0xd87cfd47, 0x3c208c16, 0x6871ca8d, 0x97816a91,
                      0x8181585d, 0xb85045b6, 0xe131a029, 0x30644e72};
    u32 t[8] = {0};
    #pragma unroll
    for (int i = 0; i < 8; i++) {
        u64 row = (u64)a[0] * b[i] + t[0];
        u32 q = (u32)row * 0xe4866389u;
        u64 sum = (u64)q * p[0] + (u32)row;
        #pragma unroll
        for (int j = 1; j < 8; j++) {
            row = (u64)a[j] * b[i] + t[j] + (row >> 32);
            sum = (u64)q * p[j] + (u32)row + (sum >> 32);
            t[j - 1] = sum;
        }
        t[7] = (row >> 32) + (sum >> 32);
    }
    long long rest = 0;
    #pragma unroll
    for (int j = 0; j < 8; j++) {
        rest = (rest >> 32) + t[j] - p[j];
        a[j] = rest;
    }
    #pragma unroll
    for (int j = 0; j < 8; j++) a[j] = rest < 0 ? t[j] : a[j];
}

KERNEL field_products(const u32 *x, const u32 *y, u32 *out, int n) {
    INDEX(i, x, n)
    u32 a[8], b[8];
    for (int j = 0; j < 8; j++) a[j] = x[8 * i + j], b[j] = y[8 * i + j];
    for (int k = 0; k < 64; k++) {
        montmul(a, b);
        montmul(b, a);
    }
    for (int j = 0; j < 8; j++) out[8 * i + j] = b[j];
}

KERNEL sparse_product(const int *starts, const int *columns, const float *values, const float *x, float *out, int n) {
    INDEX(row, x, n)
    float total = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
    out[row] = total;
}

KERNEL nearest_centre(const float *points, const float *centres, int *out, int n, int d, int k) {
    INDEX(i, x, n)
    int best = 0;
    float least = INFINITY;
    for (int c = 0; c < k; c++) {
        float distance = 0;
        for (int axis = 0; axis < d; axis++) {
            float gap = points[i * d + axis] - centres[c * d + axis];
            distance += gap * gap;
        }
        if (distance < least) { best = c; least = distance; }
    }
    out[i] = best;
}

KERNEL convolve(const float *image, const float *weights, float *out, int h, int w) {
    INDEX(j, x, w - 4) INDEX(i, y, h - 4)
    float total = 0;
    for (int a = 0; a < 5; a++)
        for (int b = 0; b < 5; b++) total += image[(i + a) * w + j + b] * weights[a * 5 + b];
    out[i * (w - 4) + j] = total;
}

KERNEL react(const float *u, const float *v, float *out, int h, int w) {
    INDEX(j, x, w) INDEX(i, y, h)
    float around = u[(i + h - 1) % h * w + j] + u[(i + 1) % h * w + j] + u[i * w + (j + w - 1) % w] + u[i * w + (j + 1) % w];
    float here = u[i * w + j], other = v[i * w + j];
    out[i * w + j] = here + 0.16f * (around - 4.0f * here) - here * other * other + 0.035f * (1.0f - here);
}

KERNEL haversine(const float *lat, const float *lon, float lat0, float lon0, float *out, int n) {
    INDEX(i, x, n)
    float north = sinf((lat[i] - lat0) * 0.5f), east = sinf((lon[i] - lon0) * 0.5f);
    out[i] = 12742.0f * asinf(sqrtf(north * north + cosf(lat0) * cosf(lat[i]) * east * east));
}

KERNEL search(const float *edges, const float *x, int *out, int m, int n) {
    INDEX(i, x, n)
    int low = 0, high = m;
    while (low < high) {
        int middle = (low + high) / 2;
        if (edges[middle] < x[i]) low = middle + 1; else high = middle;
    }
    out[i] = low;
}

KERNEL grey(const u8 *image, u8 *out, int h, int w) {
    INDEX(j, x, w) INDEX(i, y, h)
    const u8 *pixel = image + 3 * (i * w + j);
    out[i * w + j] = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) >> 8;
}

KERNEL darts(const u32 *seeds, u32 *out, int n) {
    INDEX(i, x, n)
    u32 state = seeds[i], hits = 0;
    for (int k = 0; k < 256; k++) {
        state = state * 1664525 + 1013904223;
        float x = (state >> 8) / 16777216.0f;
        state = state * 1664525 + 1013904223;
        float y = (state >> 8) / 16777216.0f;
        if (x * x + y * y < 1.0f) hits++;
    }
    atomicAdd(out, hits);
}

KERNEL edit_distance(const u8 *words, const u8 *wanted, int *out, int n) {
    INDEX(i, x, n)
    int row[17];
    for (int b = 0; b < 17; b++) row[b] = b;
    for (int a = 0; a < 16; a++) {
        int diagonal = row[0];
        row[0] = a + 1;
        for (int b = 0; b < 16; b++) {
            int changed = diagonal + (words[i * 16 + a] == wanted[b] ? 0 : 1);
            diagonal = row[b + 1];
            row[b + 1] = min(changed, min(diagonal, row[b]) + 1);
        }
    }
    out[i] = row[16];
}

KERNEL nearest_code(const u64 *codes, const u64 *known, int *out, int n, int m) {
    INDEX(i, x, n)
    int least = 64;
    for (int j = 0; j < m; j++) least = min(least, __popcll(codes[i] ^ known[j]));
    out[i] = least;
}

KERNEL resize(const float *image, float scale, float *out, int h, int w) {
    INDEX(j, x, w) INDEX(i, y, h)
    float y = i * scale, x = j * scale;
    int top = y, left = x, at = top * w + left;
    float dy = y - top, dx = x - left;
    float upper = image[at] * (1.0f - dx) + image[at + 1] * dx;
    float lower = image[at + w] * (1.0f - dx) + image[at + w + 1] * dx;
    out[i * w + j] = upper * (1.0f - dy) + lower * dy;
}

KERNEL product(const float *a, const float *b, float *out, int m, int k, int n) {
    INDEX(j, x, n) INDEX(i, y, m)
    float total = 0;
    for (int p = 0; p < k; p++) total += a[i * k + p] * b[p * n + j];
    out[i * n + j] = total;
}

__device__ float2 operator+(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }
__device__ float2 operator-(float2 a, float2 b) { return make_float2(a.x - b.x, a.y - b.y); }
__device__ float2 operator*(float2 a, float2 b) { return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

__device__ void four_points(float2 a, float2 b, float2 c, float2 d, float2 *to) {
    float2 odd = b - d, turned = make_float2(odd.y, -odd.x);
    to[0] = (a + c) + (b + d); to[1] = (a - c) + turned; to[2] = (a + c) - (b + d); to[3] = (a - c) - turned;
}

// That of examples/fft.lw.
KERNEL fft(const float2 *x, const float2 *twiddles, float2 *out, int rows) {
    __shared__ float2 tile[1024];
    int t = threadIdx.x;
    x += (long)blockIdx.x * 1024; out += (long)blockIdx.x * 1024;
    float2 own[4];
    four_points(x[t], x[t + 256], x[t + 512], x[t + 768], own);
    #pragma unroll
    for (int stage = 0; stage < 4; stage++) {
        int done = 1 << 2 * stage, at = t / done * (4 * done) + t % done;
        for (int j = 0; j < 4; j++) tile[at + j * done] = own[j];
        __syncthreads();
        int k = t % (4 * done) * (256 / (4 * done));
        four_points(tile[t], tile[t + 256] * twiddles[k], tile[t + 512] * twiddles[2 * k], tile[t + 768] * twiddles[3 * k], own);
        __syncthreads();
    }
    for (int j = 0; j < 4; j++) out[t + 256 * j] = own[j];
}

KERNEL block_sums(const float *x, float *out, int n) {
    __shared__ float totals[8];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    float total = i < n ? x[i] : 0.0f;
    for (int step = 16; step > 0; step /= 2) total += __shfl_xor_sync(~0u, total, step);
    if (t % 32 == 0) totals[t / 32] = total;
    __syncthreads();
    if (t == 0) {
        for (int warp = 1; warp < 8; warp++) total += totals[warp];
        out[blockIdx.x] = total;
    }
}

KERNEL block_scans(const unsigned *x, unsigned *out, int n) {
    __shared__ unsigned totals[8];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    unsigned total = i < n ? x[i] : 0;
    for (int step = 1; step < 32; step *= 2) {
        unsigned before = __shfl_up_sync(~0u, total, step);
        if (t % 32 >= step) total += before;
    }
    if (t % 32 == 31) totals[t / 32] = total;
    __syncthreads();
    for (int warp = 0; warp < t / 32; warp++) total += totals[warp];
    if (i < n) out[i] = total;
}

KERNEL depth_buffer(const int *pixel, const unsigned *depth, long long *out, int n) {
    INDEX(i, x, n)
    atomicMin(&out[pixel[i]], (long long)((unsigned long long)(depth[i] | 0x80000000u) << 32 | i));
}

KERNEL weighted_histogram(const unsigned char *x, const double *weight, double *out, int n) {
    INDEX(i, x, n)
    atomicAdd(&out[x[i]], weight[i]);
}
