"""The negative-sampling task: train a two-tower retrieval model, choosing each block's recipe as training goes.

world, split -> samples, methods, recipes -> sampler -> loss, descent -> trainer -> finishing, metrics
-> dataset, episode -> env, vector; and for a finished model, model and its files
"""
