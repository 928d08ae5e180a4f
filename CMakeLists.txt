cmake_minimum_required(VERSION 3.20...4.1)
project(fusedloss LANGUAGES CXX)

option(FUSEDLOSS_WERROR "Treat compiler warnings as errors" OFF)
set(FUSEDLOSS_THREADS auto CACHE STRING "openmp, pool, or auto for OpenMP wherever it is safe")
set(FUSEDLOSS_XSIMD_DIR "" CACHE PATH "Folder that holds xsimd/xsimd.hpp (default: pythran's)")
set(FUSEDLOSS_NUMPY_DIR "" CACHE PATH "NumPy's headers for the target (default: the interpreter's)")

if(MSVC)
  message(FATAL_ERROR "On Windows fusedloss builds with Clang's clang++, and not with MSVC's cl or with "
    "clang-cl. Install LLVM, and set the environment variables CXX=clang++ and CMAKE_GENERATOR=Ninja.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# On macOS and Windows, PyTorch and the boosters bring their own OpenMP, and a second one may crash.
if(FUSEDLOSS_THREADS STREQUAL openmp)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
elseif(FUSEDLOSS_THREADS STREQUAL auto AND NOT APPLE AND NOT WIN32)
  find_package(OpenMP COMPONENTS CXX)
elseif(NOT FUSEDLOSS_THREADS MATCHES "^(auto|pool)$")
  message(FATAL_ERROR "FUSEDLOSS_THREADS is auto, openmp or pool, not ${FUSEDLOSS_THREADS}")
endif()

# The compiler knows its target. CMAKE_SYSTEM_PROCESSOR may name the host's processor instead.
include(CheckCXXSourceCompiles)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
foreach(cpu x86_64 aarch64)
  check_cxx_source_compiles("static_assert(__${cpu}__ && sizeof(void*) == 8);" targets_${cpu})
endforeach()

function(default_to_headers_of package variable)
  if(NOT ${variable})
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c "import ${package}; print(${package}.get_include())"
      OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(${variable} ${folder} PARENT_SCOPE)
  endif()
endfunction()
default_to_headers_of(numpy FUSEDLOSS_NUMPY_DIR)
default_to_headers_of(pythran FUSEDLOSS_XSIMD_DIR)

include_directories(csrc)
# Fusing only where the source says so keeps compensated sums exact, and a loss's value the same
# whichever derivatives come with it.
add_compile_options(-Wall -Wextra $<$<BOOL:${FUSEDLOSS_WERROR}>:-Werror>
                    -Wno-psabi -ffp-contract=off -fno-math-errno)
if(WIN32)
  add_compile_definitions(NOMINMAX _CRT_SECURE_NO_WARNINGS)
endif()
if(targets_x86_64)
  # GCC would clear a Block with `rep stos`, whose start-up is a fifth of a small call.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
endif()

# NO_EXTRAS: link-time optimisation could move wide instructions into code that every processor runs.
file(GLOB baseline_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp csrc/runtime/*.cpp csrc/simd/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${baseline_sources})
target_include_directories(_core SYSTEM PRIVATE ${FUSEDLOSS_NUMPY_DIR})
# pybind11 takes seconds for each file that includes it. Only module.cpp defines NumPy's table.
file(GLOB binding_sources csrc/bindings/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "/module\\.cpp$")
set_source_files_properties(${binding_sources} PROPERTIES UNITY_GROUP bindings)
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# Only these objects know what kind of threads there are.
file(GLOB platform_sources CONFIGURE_DEPENDS csrc/platform/*.cpp)
add_library(platform OBJECT ${platform_sources})
target_link_libraries(_core PRIVATE platform)
if(OpenMP_CXX_FOUND)
  target_link_libraries(platform PRIVATE OpenMP::OpenMP_CXX)
endif()
target_link_libraries(platform PRIVATE Threads::Threads)

function(add_kernels isa)
  foreach(part float double composed_float composed_double common design ensemble primitives)
    set(objects ${isa}_${part})
    if(part STREQUAL common)
      add_library(${objects} OBJECT csrc/kernels/common.cpp)
    elseif(part STREQUAL design)
      add_library(${objects} OBJECT csrc/kernels/design.cpp)
      target_compile_definitions(${objects} PRIVATE FL_TABLE=design_${isa})
      target_compile_options(${objects} PRIVATE -O2)
    elseif(part STREQUAL ensemble)
      add_library(${objects} OBJECT csrc/kernels/ensemble.cpp)
      target_compile_options(${objects} PRIVATE -O2)
    elseif(part STREQUAL primitives)
      add_library(${objects} OBJECT csrc/kernels/primitives.cpp)
      target_compile_definitions(${objects} PRIVATE FL_TABLE=primitives_${isa})
    else()
      if(part MATCHES "^composed_(.*)")
        add_library(${objects} OBJECT csrc/kernels/composed.cpp)
        target_compile_definitions(${objects} PRIVATE FL_TYPE=${CMAKE_MATCH_1} FL_TABLE=${part})
      else()
        add_library(${objects} OBJECT csrc/kernels/losses.cpp)
        target_compile_definitions(${objects} PRIVATE FL_TYPE=${part} FL_TABLE=losses_${part})
      endif()
      # -O3 would copy each loop for every run-time option. GCC's flags keep the vectors of a
      # Pack interleaved, and spill fewer of them.
      target_compile_options(${objects} PRIVATE -O2
        "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter;-fschedule-insns;-fsched-pressure>")
    endif()
    target_compile_definitions(${objects} PRIVATE FL_ISA=${isa})
    target_compile_options(${objects} PRIVATE ${ARGN})
    target_include_directories(${objects} SYSTEM PRIVATE ${FUSEDLOSS_XSIMD_DIR})
    target_link_libraries(_core PRIVATE ${objects})
  endforeach()
endfunction()

# csrc/platform/processor.cpp checks the processor for every extension that these flags allow.
if(targets_x86_64)
  add_kernels(sse2)
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c
              -mprefer-vector-width=512)
elseif(targets_aarch64)
  add_kernels(neon)
else()
  message(FATAL_ERROR "fusedloss builds for x86-64 or for 64-bit Arm, and for one of them at a time")
endif()

install(TARGETS _core DESTINATION fusedloss)
