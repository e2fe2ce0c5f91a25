# Figure 5.3: the effect of λ on the random walk.
name: meyer2021-walk
seeds: 20
steps: 2000
envs:
  - {name: random-walk, features: [tabular, inverted, dependent]}
noise: {features: 5}
learners: [tdc, tdc-ist]
grid: {alpha: meyer2021, kappa: meyer2021, eta: meyer2021, lambda: meyer2021}
metrics: [rmspbe, rmsve]
