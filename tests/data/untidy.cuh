#pragma once
#include <cstdint>
#include <string>

#define BOTH __host__ __device__ __forceinline__
typedef uint32_t cell_t;
const std::string BANNER = "untidy";

BOTH cell_t wrapped(cell_t cell, cell_t cells) { return cell % cells; }
