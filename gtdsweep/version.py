VERSION = "0.3.0"

FORMAT = 3  # of the store

# Part of every cell's identity. Raise it with any change to a built-in learner, problem, sampler or
# score that alters results beyond rounding, so that new cells never mix with stored ones.
NUMERICS = 1
