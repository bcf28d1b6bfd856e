/* A thread's floating-point modes: rounding, flush-to-zero and which exceptions trap.
 * <fenv.h> would need libm, and takes a hundred times as long. */
#ifndef WEIR_OS_FPU_H
#define WEIR_OS_FPU_H

#include <stdint.h>

typedef uint32_t os_fpu_modes;

#if defined __x86_64__ || defined __SSE__

enum { OS_SSE_FLAGS = 0x3f }; /* exceptions that have happened, which are not modes */

static inline os_fpu_modes os_fpu_get(void)
{
    uint32_t sse;
    uint16_t x87;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(sse), "=m"(x87));
    return (sse & 0xffff & ~(uint32_t)OS_SSE_FLAGS) | (uint32_t)x87 << 16;
}

static inline void os_fpu_set(os_fpu_modes modes)
{
    const uint32_t sse = modes & 0xffff;
    const uint16_t x87 = (uint16_t)(modes >> 16);
    __asm__ volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(sse), "m"(x87));
}

#elif defined __aarch64__

static inline os_fpu_modes os_fpu_get(void)
{
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return (os_fpu_modes)fpcr;
}

static inline void os_fpu_set(os_fpu_modes modes)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)modes));
}

#elif __has_include(<fpu_control.h>) /* glibc has macros for every other processor */

#include <fpu_control.h>

static inline os_fpu_modes os_fpu_get(void)
{
    fpu_control_t word;
    _FPU_GETCW(word);
    return word;
}

static inline void os_fpu_set(os_fpu_modes modes)
{
    const fpu_control_t word = (fpu_control_t)modes;
    _FPU_SETCW(word);
}

#else

static inline os_fpu_modes os_fpu_get(void)
{
    return 0;
}

static inline void os_fpu_set(os_fpu_modes modes)
{
    (void)modes;
}

#endif
#endif
