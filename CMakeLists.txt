cmake_minimum_required(VERSION 3.21)
project(fastobs LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

option(FASTOBS_WERROR "Treat compiler warnings as errors" OFF)
set(FASTOBS_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

find_package(Threads REQUIRED)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

include_directories(cpp)
add_compile_options(-Wall -Wextra -Wno-psabi -fno-math-errno -ffp-contract=fast
                    $<$<BOOL:${FASTOBS_WERROR}>:-Werror>)
if(FASTOBS_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${FASTOBS_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${FASTOBS_SANITIZE})
endif()

file(GLOB kernels CONFIGURE_DEPENDS cpp/kernels/*.cpp)
file(GLOB runtime CONFIGURE_DEPENDS cpp/runtime/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${runtime} ${bindings})
target_link_libraries(_core PRIVATE Threads::Threads)

# Each bindings/NAME.cpp defines bind_NAME, which fills the submodule _core.NAME.
foreach(source ${bindings})
  get_filename_component(area ${source} NAME_WE)
  if(NOT area STREQUAL "module")
    string(APPEND areas "FASTOBS_AREA(${area})\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT areas.inc CONTENT "${areas}")
target_include_directories(_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# The kernels are compiled once for each instruction set, each in its own namespace. The linker
# keeps the first copy of a standard-library template, so the plainest set must come first.
set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl
                   -mprefer-vector-width=512)
endif()
foreach(isa ${instruction_sets})
  add_library(${isa} OBJECT ${kernels})
  target_compile_definitions(${isa} PRIVATE FASTOBS_ISA=${isa})
  target_compile_options(${isa} PRIVATE ${${isa}_flags})
  target_link_libraries(_core PRIVATE ${isa})
endforeach()

install(TARGETS _core DESTINATION fastobs)
install(DIRECTORY cpp/cuda cpp/shared DESTINATION fastobs/kernels OPTIONAL)
