// A CUDA runtime whose device is host memory and whose kernels do nothing. See idle_cuda.py.
// Every function of NVIDIA's that is not defined here only returns success.

#include <driver_types.h>
#include <stdlib.h>
#include <string.h>

#define ANSWER(name, value) int name(int *answer) { *answer = value; return 0; }

ANSWER(cudaGetDeviceCount, 1)
ANSWER(cudaGetDevice, 0)
ANSWER(cudaDriverGetVersion, 12080)
ANSWER(cudaRuntimeGetVersion, 12080)
ANSWER(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 1)

int cudaGetDeviceProperties_v2(struct cudaDeviceProp *properties) {
    *properties = (struct cudaDeviceProp){
        .name = "Idle GPU", .major = 8, .totalGlobalMem = 1ul << 34, .warpSize = 32,
        .multiProcessorCount = 64, .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 2048,
        .maxBlocksPerMultiProcessor = 32, .regsPerBlock = 65536, .regsPerMultiprocessor = 65536,
        .sharedMemPerBlock = 49152, .sharedMemPerBlockOptin = 163840,
        .sharedMemPerMultiprocessor = 163840, .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {2147483647, 65535, 65535},
    };
    return 0;
}

int cudaDeviceGetAttribute(int *answer, enum cudaDeviceAttr attribute) {
    *answer = attribute == cudaDevAttrMaxGridDimX ? 2147483647 : 64;
    return 0;
}

int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes) {
    *attributes = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = 80, .binaryVersion = 80};
    return 0;
}

size_t cudnnGetVersion(void) { return 91002; }
int cudaStreamIsCapturing(void *stream, int *status) { return *status = 0; }
int cudaStreamGetCaptureInfo_v2(void *stream, int *status) { return *status = 0; }
int cudaDeviceGetStreamPriorityRange(int *least, int *most) { *most = -1; return *least = 0; }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *active) { *active = 1; return 0; }
int cuCtxGetCurrent(void **context) { *context = context; return 0; }

int cudaMalloc(void **memory, size_t size) {
    if (posix_memalign(memory, 512, size)) return cudaErrorMemoryAllocation;
    memset(*memory, 0, size);
    return 0;
}
int cudaHostAlloc(void **memory, size_t size) { return cudaMalloc(memory, size); }
int cudaFree(void *memory) { free(memory); return 0; }
int cudaMemcpy(void *to, void *from, size_t size) { memmove(to, from, size); return 0; }
int cudaMemcpyAsync(void *to, void *from, size_t size) { return cudaMemcpy(to, from, size); }
int cudaMemsetAsync(void *to, int value, size_t size) { memset(to, value, size); return 0; }
int cudaPointerGetAttributes(struct cudaPointerAttributes *attributes) {
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    return 0;
}

// Kernels that PyTorch compiles on first use
int nvrtcVersion(int *major, int *minor) { *major = 12; *minor = 8; return 0; }
int nvrtcGetCUBINSize(void *program, size_t *size) { *size = 1; return 0; }
int nvrtcGetPTXSize(void *program, size_t *size) { *size = 1; return 0; }
