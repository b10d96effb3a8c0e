// The material-point and path-tracing examples, and the bodies of everyday.lw. Arguments are as in everyday.cu.
typedef unsigned int u32;
#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define INDEX(i, axis, size) int i = blockIdx.axis * blockDim.axis + threadIdx.axis; if (i >= size) return;

struct V2 { float x, y; };
struct M2 { V2 a, b; };  // rows
struct V3 { float x, y, z; };
INLINE V2 operator+(V2 a, V2 b) { return {a.x + b.x, a.y + b.y}; }
INLINE V2 operator-(V2 a, V2 b) { return {a.x - b.x, a.y - b.y}; }
INLINE V2 operator*(V2 a, V2 b) { return {a.x * b.x, a.y * b.y}; }
INLINE V2 operator*(float k, V2 a) { return {k * a.x, k * a.y}; }
INLINE float dot(V2 a, V2 b) { return a.x * b.x + a.y * b.y; }
INLINE float cross(V2 a, V2 b) { return a.x * b.y - a.y * b.x; }
INLINE M2 operator+(M2 m, M2 n) { return {m.a + n.a, m.b + n.b}; }
INLINE M2 operator-(M2 m, M2 n) { return {m.a - n.a, m.b - n.b}; }
INLINE M2 operator*(float k, M2 m) { return {k * m.a, k * m.b}; }
INLINE M2 operator*(M2 m, V2 columns) { return {m.a * columns, m.b * columns}; }
INLINE M2 product(M2 m, M2 n) { return {m.a.x * n.a + m.a.y * n.b, m.b.x * n.a + m.b.y * n.b}; }
INLINE M2 transposed(M2 m) { return {{m.a.x, m.b.x}, {m.a.y, m.b.y}}; }
INLINE V3 operator+(V3 a, V3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE V3 operator-(V3 a, V3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE V3 operator*(V3 a, V3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
INLINE V3 operator*(float k, V3 a) { return {k * a.x, k * a.y, k * a.z}; }
INLINE V3 operator/(V3 a, float k) { return {a.x / k, a.y / k, a.z / k}; }
INLINE float dot(V3 a, V3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE V3 normalize(V3 a) { return a / sqrtf(dot(a, a)); }
INLINE float clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }

INLINE V2 direction(float x, float y, float &length) {
    float square = x * x + y * y, inverse = rsqrtf(square);
    bool is_short = square < 1.92593e-34f;
    length = is_short ? 0.0f : square * inverse;
    return is_short ? V2{1, 0} : V2{x * inverse, y * inverse};
}

INLINE u32 exponent(float x) { return __float_as_uint(x) & 0x7f800000u; }

// `svd2(a, proper=True)` of lanewise.linalg.
INLINE void svd(M2 a, M2 &u, V2 &s, M2 &vh) {
    u32 largest = max(max(exponent(a.a.x), exponent(a.a.y)), max(exponent(a.b.x), exponent(a.b.y)));
    u32 up = min(max(largest, 1u << 23), 253u << 23);
    M2 b = __uint_as_float((254u << 23) - up) * a;
    float turning, mirroring, unused;
    V2 turn = direction(b.a.x + b.b.y, b.b.x - b.a.y, turning);
    V2 mirror = direction(b.a.x - b.b.y, b.b.x + b.a.y, mirroring);
    float x = dot(turn, mirror), y = cross(turn, mirror);
    V2 v = direction(x >= 0 ? 1 + x : y, x >= 0 ? y : 1 - x, unused);
    float first = (turning + mirroring) * 0.5f;
    float last = clamp(cross(b.a, b.b) / fmaxf(first, 1.3877788e-17f), -first, first);
    float cosine = turn.x * v.x - turn.y * v.y, sine = turn.y * v.x + turn.x * v.y;
    u = {{cosine, -sine}, {sine, cosine}}, s = __uint_as_float(up) * V2{first, last}, vh = {v, {-v.y, v.x}};
    if (largest > 254u << 23) {
        float nan = __uint_as_float(0x7fc00000u);
        s = {nan, nan}, u = vh = {s, s};
    }
}

#define MU 400.0f
#define LAMBDA 300.0f
#define GRAVITY 50.0f
#define COURANT 0.0128f
struct Particle { V2 x, v; M2 C, F; float limit; };
struct Node { V2 momentum; float mass; };
struct Stencil { int i, j; V2 f, w[3]; };

INLINE Stencil stencil(V2 at) {
    int i = (int)(at.x - 0.5f), j = (int)(at.y - 0.5f);
    V2 f = at - V2{(float)i, (float)j}, a = V2{1.5f, 1.5f} - f, b = f - V2{1, 1}, c = f - V2{0.5f, 0.5f};
    return {i, j, f, {0.5f * (a * a), V2{0.75f, 0.75f} - b * b, 0.5f * (c * c)}};
}

KERNEL scatter(Particle *particles, Node *nodes, V2 *velocity, int cells, float dx, float dt, int n) {
    INDEX(k, x, n)
    Particle p = particles[k];
    M2 u, vh;
    V2 s;
    svd(p.F + dt * product(p.C, p.F), u, s, vh);
    s = {clamp(s.x, 1 - p.limit, 1 + p.limit), clamp(s.y, 1 - p.limit, 1 + p.limit)};
    float volume = s.x * s.y, pressure = LAMBDA * (volume - 1) * volume;
    M2 stress = product(u * (2 * MU * (s - V2{1, 1}) * s + V2{pressure, pressure}), transposed(u));
    M2 affine = dx * p.C - 4 * COURANT * stress;
    Stencil near = stencil((float)cells * p.x);
    #pragma unroll
    for (int i = 0; i < 3; i++)
        #pragma unroll
        for (int j = 0; j < 3; j++) {
            Node *node = nodes + (near.i + i) * cells + near.j + j;
            float weight = near.w[i].x * near.w[j].y;
            V2 way = V2{(float)i, (float)j} - near.f;
            V2 momentum = weight * (p.v + V2{dot(affine.a, way), dot(affine.b, way)});
            atomicAdd(&node->momentum.x, momentum.x);
            atomicAdd(&node->momentum.y, momentum.y);
            atomicAdd(&node->mass, weight);
        }
    particles[k].F = product(u * s, vh);
}

KERNEL update(Particle *particles, Node *nodes, V2 *velocity, int cells, float dx, float dt, int n) {
    INDEX(j, x, cells) INDEX(i, y, cells)
    Node node = nodes[i * cells + j];
    V2 v = {0, 0};
    if (node.mass > 0) v = {node.momentum.x / node.mass, node.momentum.y / node.mass - dt * GRAVITY};
    v = {i < 3 ? fmaxf(v.x, 0) : v.x, j < 3 ? fmaxf(v.y, 0) : v.y};
    velocity[i * cells + j] = {i > cells - 4 ? fminf(v.x, 0) : v.x, j > cells - 4 ? fminf(v.y, 0) : v.y};
    nodes[i * cells + j] = {{0, 0}, 0};
}

KERNEL gather(Particle *particles, Node *nodes, V2 *velocity, int cells, float dx, float dt, int n) {
    INDEX(k, x, n)
    V2 x = particles[k].x, v = {0, 0};
    M2 C = {v, v};
    Stencil near = stencil((float)cells * x);
    #pragma unroll
    for (int i = 0; i < 3; i++)
        #pragma unroll
        for (int j = 0; j < 3; j++) {
            V2 share = near.w[i].x * near.w[j].y * velocity[(near.i + i) * cells + near.j + j];
            V2 way = V2{(float)i, (float)j} - near.f;
            v = v + share, C = C + M2{share.x * way, share.y * way};
        }
    particles[k].x = x + dt * v, particles[k].v = v, particles[k].C = (float)(4 * cells) * C;
}

struct Ray { V3 origin, direction; };
struct Sphere { V3 centre; float radius; V3 colour; float glow, polish; };

INLINE u32 scramble(u32 x) {
    u32 state = x * 747796405u + 2891336453u, word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return (word >> 22) ^ word;
}

INLINE V2 in_square(u32 bits) { return {(float)(bits >> 16) / 65536, (float)(bits & 0xffff) / 65536}; }

INLINE V3 on_sphere(u32 bits) {
    V2 at = 2 * in_square(bits) - V2{1, 1};
    float radius = sqrtf(1 - at.x * at.x), angle = 3.14159265f * at.y;
    return {radius * cosf(angle), radius * sinf(angle), at.x};
}

INLINE float distance_along(const Sphere &sphere, Ray ray) {
    V3 way = sphere.centre - ray.origin;
    float middle = dot(way, ray.direction);
    float square = middle * middle - dot(way, way) + sphere.radius * sphere.radius;
    return square > 0 ? middle - sqrtf(square) : -1;
}

INLINE Ray bounce(const Sphere &sphere, Ray ray, float t, V3 scatter) {
    V3 at = ray.origin + t * ray.direction, normal = normalize(at - sphere.centre);
    V3 mirrored = ray.direction - 2 * dot(ray.direction, normal) * normal;
    return {at, normalize((1 - sphere.polish) * (normal + 0.999f * scatter) + sphere.polish * mirrored)};
}

KERNEL render(const Sphere *spheres, int samples, V3 *out, int n, int h, int w) {
    INDEX(x, x, w) INDEX(y, y, h)
    V3 light = {0, 0, 0};
    for (int sample = 0; sample < samples; sample++) {
        u32 bits = scramble((u32)(y * w + x) * samples + sample);
        V2 aim = V2{x - w / 2.0f, h / 2.0f - y} + in_square(bits);
        Ray ray = {{0, 1, -5}, normalize({aim.x, aim.y, 1.5f * h})};
        V3 tint = {1, 1, 1};
        for (int bounces = 0; bounces < 5; bounces++) {
            float nearest = __uint_as_float(0x7f800000u);
            int hit = -1;
            for (int k = 0; k < n; k++) {
                float t = distance_along(spheres[k], ray);
                if (1e-3f < t && t < nearest) nearest = t, hit = k;
            }
            if (hit < 0) {
                light = light + tint * V3{0.25f, 0.35f, 0.55f};
                break;
            }
            Sphere sphere = spheres[hit];
            bits = scramble(bits);
            tint = tint * sphere.colour;
            light = light + sphere.glow * tint;
            ray = bounce(sphere, ray, nearest, on_sphere(bits));
        }
    }
    out[y * w + x] = light / (float)samples;
}

struct Body { V3 x, v, turn[3]; float drag; };

INLINE void coast(const Body *bodies, V3 *out, int n) {
    INDEX(i, x, n)
    Body body = bodies[i];
    for (int step = 0; step < 32; step++) {
        body.v = body.drag * V3{dot(body.turn[0], body.v), dot(body.turn[1], body.v), dot(body.turn[2], body.v)};
        body.x = body.x + body.v;
    }
    out[i] = body.x;
}

KERNEL coast_structs(const Body *bodies, V3 *out, int n) { coast(bodies, out, n); }
KERNEL coast_scalars(const Body *bodies, V3 *out, int n) { coast(bodies, out, n); }
