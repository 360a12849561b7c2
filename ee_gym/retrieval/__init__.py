"""The negative-sampling task: train a two-tower retrieval model, choosing each block's recipe as training goes.

world, split -> dataset -> methods, recipes -> blocks -> sgd -> scoring, metrics -> episode -> env, vector
"""
