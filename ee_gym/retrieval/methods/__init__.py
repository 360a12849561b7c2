"""Ways to choose training samples. Each is usable by itself, on arrays of user and item codes.

The five methods of Fei et al., "Sample Optimization For Display Advertising" (CIKM 2020), are `piecewise`,
`subsampling`, `spies`, `fuzzy` and `nce`. Their constants are ours, not the paper's.
"""
