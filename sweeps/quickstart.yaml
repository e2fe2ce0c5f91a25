# Do soft-thresholding and acceleration help when half of the features are noise?
name: quickstart
steps: 2000
seeds: 20
envs: [random-mdp-small]
noise: {features: 10, sigma: 1.0}
learners: [gtd2, tdc, tdc-ist, tdca-ist]
grid:                                  # each learner takes the parameters that it has
  alpha: [0.001, 0.003, 0.01, 0.03, 0.1]
  kappa: [0.01, 0.1, 1, 4]
  eta: [0, 0.01, 0.04]
  nu: [0.1, 0.3, 0.7]
metrics: [rmspbe, rmsve]
