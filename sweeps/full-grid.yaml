# The whole α × κ × η × ν grid of Meyer (2021) for one learner: 21,560 configurations, 431,200 cells.
name: full-grid
steps: 2000
seeds: 20
envs: [random-mdp-small]
noise: {features: 10, sigma: 1.0}
learners: [tdca-ist]
grid:
  alpha: meyer2021
  kappa: meyer2021
  eta: meyer2021
  nu: meyer2021
