cmake_minimum_required(VERSION 3.18...3.31)
project(hprof LANGUAGES C)

option(HPROF_WERROR "Treat compiler warnings as errors" OFF)
set(HPROF_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
if(CMAKE_CROSSCOMPILING AND NOT Python_SOABI)  # CMake can't ask the other machine's interpreter
  set(Python_SOABI "${SKBUILD_SOABI}")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)

function(hprof_extension name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.c")
  python_add_library(${name} MODULE WITH_SOABI ${sources})
  target_include_directories(${name} PRIVATE "${folder}")
  if(NOT MSVC)
    target_compile_options(${name} PRIVATE -Wall -Wextra -fno-strict-aliasing $<$<BOOL:${HPROF_WERROR}>:-Werror>)
  endif()
  if(HPROF_SANITIZE)
    target_compile_options(${name} PRIVATE -g -fno-omit-frame-pointer -fsanitize=${HPROF_SANITIZE})
    target_link_options(${name} PRIVATE -fsanitize=${HPROF_SANITIZE})
  endif()
  install(TARGETS ${name} DESTINATION hprof/native)
endfunction()

hprof_extension(_graph hprof/native/graph)

# The core reads interpreter internals, so it is built only where it knows them.
# Elsewhere hprof still installs and reads dumps; hprof/native/__init__.py explains the rest.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ "features.h" HPROF_HAS_GLIBC)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND HPROF_HAS_GLIBC AND CMAKE_SIZEOF_VOID_P EQUAL 8
   AND Python_VERSION VERSION_LESS 3.16 AND Python_SOABI MATCHES "^cpython-([0-9]+d?|314t)-")
  hprof_extension(_core hprof/native/core)
  target_compile_definitions(_core PRIVATE _GNU_SOURCE)
  target_include_directories(_core SYSTEM PRIVATE "${Python_INCLUDE_DIRS}/internal")
  # Bound at load and never unloaded: hooks run where the dynamic loader must not.
  target_link_options(_core PRIVATE -Wl,-z,now -Wl,-z,nodelete)
  target_link_libraries(_core PRIVATE m pthread ${CMAKE_DL_LIBS})

  # A forked child copies each page that it writes to. These flags keep small variables together, apart from buffers.
  include(CheckCCompilerFlag)
  check_c_compiler_flag("-Werror -malign-data=cacheline" HPROF_CAN_ALIGN_BY_SIZE)
  if(HPROF_CAN_ALIGN_BY_SIZE)
    target_compile_options(_core PRIVATE -fdata-sections -malign-data=cacheline)
    target_link_options(_core PRIVATE -Wl,--sort-section=alignment)
  endif()

  # Else the walk's rows are stored as numbers and loaded again as vectors, which stalls the processor.
  file(GLOB walk hprof/native/core/walk/*.c)
  set_source_files_properties(${walk} PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)

  # Without optimisation, most of the time goes into reading CPython's headers.
  if(CMAKE_BUILD_TYPE STREQUAL "Debug")
    target_precompile_headers(_core PRIVATE hprof/native/core/compat/python.h)
    file(GLOB apart hprof/native/core/base/*.c hprof/native/core/os/*.c hprof/native/core/compat/stack_depth.c)
    set_source_files_properties(${apart} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endif()

  # Tracking goes through these files for every block, so they are optimised as one. The rest stay apart:
  # hooks and fault recovery depend on their own frames.
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT HPROF_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    include(CheckIPOSupported)
    check_ipo_supported(RESULT HPROF_HAS_LTO LANGUAGES C)
  endif()
  if(HPROF_HAS_LTO)
    foreach(name allocations blocks describe sites slices)
      set_source_files_properties(hprof/native/core/sampler/${name}.c PROPERTIES COMPILE_OPTIONS -flto)
    endforeach()
    target_link_options(_core PRIVATE -flto)
  endif()
endif()

install(FILES hprof_autostart.pth DESTINATION .)

# The HTML report's chart libraries come from npm. Without them it shows tables, so a failure is no error.
set(HPROF_HTML "${PROJECT_SOURCE_DIR}/hprof/report/html")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${HPROF_HTML}/libraries.py")
execute_process(COMMAND "${Python_EXECUTABLE}" -I "${HPROF_HTML}/libraries.py"
                RESULT_VARIABLE HPROF_FETCH_STATUS ERROR_VARIABLE HPROF_FETCH_ERROR)
if(HPROF_FETCH_STATUS EQUAL 0)
  install(DIRECTORY "${HPROF_HTML}/vendor" DESTINATION hprof/report/html)
else()
  message(WARNING "HTML reports will have no charts: ${HPROF_FETCH_ERROR}")
endif()
