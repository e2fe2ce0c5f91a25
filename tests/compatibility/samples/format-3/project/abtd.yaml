steps: 600
seeds: 2
checkpoints: 2
metrics: [rmsve]
envs: [four-rooms, random-walk]
learners: [{name: abtd, zeta: [0.4, 0.9]}]
grid: {alpha: 0.02}
