steps: 300
seeds: 2
holdout_seeds: 2
checkpoints: 2
metrics: [rmsre, rmspbe]
envs: {name: ./log.csv, gamma: 0.9, features: one-hot}
learners: [td]
grid: {alpha: [0.02, 0.2]}
