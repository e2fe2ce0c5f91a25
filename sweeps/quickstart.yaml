# Do soft-thresholding and acceleration help when half of the features are noise?
name: quickstart
steps: 2000
seeds: 20
envs: [random-mdp-small]
noise: {features: 10, sigma: 1.0}
learners:
  - {name: gtd2, kappa: [4, 16, 64]}               # an entry overrides the grid
  - tdc
  - tdc-ist
  - {name: tdca-ist, alpha: [0.008, 0.032, 0.128]} # its step size decays, so it starts higher
grid:                                              # each learner takes the parameters that it has
  alpha: [0.00025, 0.0005, 0.001, 0.002, 0.004]
  kappa: [0.01, 0.1, 1]
  eta: [0, 0.01, 0.03]
  nu: [0.3, 0.6, 0.9]
metrics: [rmspbe, rmsve]
search: {widen: true}                              # extend the grid until nothing beyond it does better
