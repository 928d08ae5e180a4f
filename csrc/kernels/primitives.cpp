// Compiled once for each instruction set, which FL_TABLE names.
#include "kernels/primitives.hpp"

#include "simd/pack.hpp"

namespace fusedloss {

// Two vectors, so that both forms of a Pack take part.
constinit const PrimitiveKernels FL_TABLE{apply_primitive<Pack<float, 2>>,
                                          apply_primitive<Pack<double, 2>>};

}  // namespace fusedloss
