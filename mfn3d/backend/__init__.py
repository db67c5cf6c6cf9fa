"""Devices, threads, SIMD vectors and kernel compilation."""
