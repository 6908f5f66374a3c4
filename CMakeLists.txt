cmake_minimum_required(VERSION 3.18...4.5)
project(davnet LANGUAGES CXX)

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

# A top-level module, so that it is found even when a checkout's davnet/ shadows the installed one.
nanobind_add_module(_davnet_cpu NOMINSIZE csrc/cpu/module.cpp)
target_compile_features(_davnet_cpu PRIVATE cxx_std_20)
if(NOT MSVC)
  # A fused multiply-add rounds differently from the torch reference, and would flip near-ties.
  target_compile_options(_davnet_cpu PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(_davnet_cpu PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()
install(TARGETS _davnet_cpu LIBRARY DESTINATION .)
