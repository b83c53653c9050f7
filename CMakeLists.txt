cmake_minimum_required(VERSION 3.26)
project(impasto LANGUAGES CXX)

option(IMPASTO_SANITIZE "Build test modules under ASan and UBSan instead of the product's" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "The kernels need the vector types of GCC or Clang. On Windows, add "
    "\"C++ Clang tools\" to Visual Studio.")
endif()
# cpu/kernels/team.h says why other builds have threads of their own.
string(COMPARE EQUAL "${CMAKE_SYSTEM_NAME} ${CMAKE_CXX_COMPILER_ID}" "Linux GNU" as_torch_is_built)
option(IMPASTO_OPENMP "Share torch's threads" ${as_torch_is_built})
if(IMPASTO_OPENMP)
  find_package(OpenMP REQUIRED)
  set(threads OpenMP::OpenMP_CXX)
else()
  find_package(Threads REQUIRED)
  set(threads Threads::Threads)
endif()

set(package ${PROJECT_SOURCE_DIR}/src/impasto)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${package}/cpu/kernels/*.cpp)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${package}/cpu/kernels/*.h ${package}/core/math/*.h)

# Each module carries a digest of its sources, so that a test can tell when it is stale.
set(inputs ${sources} ${headers})
list(SORT inputs)
foreach(input ${inputs})
  file(SHA256 ${input} input_digest)
  string(APPEND digests ${input_digest})
endforeach()
string(SHA256 digest ${digests})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
set_source_files_properties(${package}/cpu/kernels/module.cpp
  PROPERTIES COMPILE_DEFINITIONS IMPASTO_SOURCE_DIGEST="${digest}")

# One module for each instruction set: within one, the linker would merge their inline functions.
function(add_kernels name lanes)
  # nanobind's part that depends on Python's version comes as a package, so one wheel serves all.
  nanobind_add_module(_${name} NOMINSIZE NB_DOMAIN impasto_${name} NB_SUPPRESS_WARNINGS
    BACKEND_MODULE nanobind_backend ${sources})
  target_include_directories(_${name} PRIVATE ${package}/cpu/kernels ${package}/core)
  target_compile_definitions(_${name} PRIVATE IMPASTO_MODULE=_${name} IMPASTO_LANES=${lanes})
  set(flags -Wall -Wextra -Wno-psabi -fno-math-errno -ffp-contract=fast ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC 12 takes the deliberately undefined values in its own AVX-512 headers for mistakes.
    list(APPEND flags -Wno-uninitialized -Wno-maybe-uninitialized
      --param=sra-max-scalarization-size-Ospeed=4096)
  elseif(MSVC)  # which here is clang-cl, and takes Clang's own flags only with a prefix
    list(APPEND flags -O3)
    list(TRANSFORM flags PREPEND /clang:)
  endif()
  target_compile_options(_${name} PRIVATE ${flags})
  target_link_libraries(_${name} PRIVATE ${threads})
  if(IMPASTO_SANITIZE)
    set(sanitisers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    target_compile_options(_${name} PRIVATE -Og -g1 ${sanitisers})
    target_link_options(_${name} PRIVATE ${sanitisers})
  endif()
  install(TARGETS _${name} LIBRARY DESTINATION impasto/cpu)
endfunction()

add_kernels(baseline 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mbmi -mbmi2 -mprfchw)
  add_kernels(avx2 8 ${avx2})
  add_kernels(avx512 16 ${avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()
if(IMPASTO_SANITIZE)
  # The AVX-512 module's 16-lane code, in instructions that every machine has.
  add_kernels(portable16 16)
endif()
