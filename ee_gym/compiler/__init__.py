"""Turns plain Python objects into machine code. Every use of numba's and LLVM's internals is in this folder."""
