// Moves the bytes that a loss moves and computes nothing: the speed that memory allows.
#include <cstddef>
#include <cstring>
#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace {

#ifdef __AVX512F__
using Chunk = __m512i;
void put(Chunk* to, Chunk x) { _mm512_stream_si512(to, x); }
#elif defined(__SSE2__)
using Chunk = __m128i;
void put(Chunk* to, Chunk x) { _mm_stream_si128(to, x); }
#else
using Chunk [[gnu::vector_size(16)]] = long;
void put(Chunk* to, Chunk x) { *to = x; }
#endif

}  // namespace

// Reads `count` inputs, and writes one output fewer. The outputs are aligned to a cache line.
extern "C" void move_bytes(const char* const* inputs, char* const* outputs, int count,
                           size_t bytes) {
#pragma omp parallel for schedule(static)
  for (size_t at = 0; at < bytes / sizeof(Chunk); ++at) {
    Chunk chunks[2];
    std::memcpy(&chunks[0], inputs[0] + at * sizeof(Chunk), sizeof(Chunk));
    for (int i = 1; i < count; ++i) {
      std::memcpy(&chunks[1], inputs[i] + at * sizeof(Chunk), sizeof(Chunk));
      put(reinterpret_cast<Chunk*>(outputs[i - 1]) + at, chunks[0] ^ chunks[1]);
    }
  }
}
