# Which off-policy learner does best on the Collision task of Ghiassian and Sutton (2021)?
name: collision
steps: 20000
seeds: 20
envs: [collision]
learners: [td, gtd2, tdc, tdrc, htd, gtd2-mp, etd, etd-beta, vtrace]
grid:
  alpha: {base: 2, from: -13, to: -1}
  kappa: [0.0625, 0.25, 1, 4, 16, 64]
  lambda: [0, 0.3, 0.6, 0.9, 1]
  beta: [0, 0.2, 0.4, 0.6, 0.8, 1]
metrics: [rmsve]                    # each λ has its own fixed point, so only the value error compares
select: {by: auc}
