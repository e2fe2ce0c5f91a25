# Only abtd with the larger ζ, in the rooms, was wrong.
steps: 600
seeds: 2
checkpoints: 2
metrics: [rmsve]
envs: [four-rooms, collision]
learners:
  - td
  - {name: abtd, label: low, zeta: 0.4}
  - {name: abtd, label: high, zeta: 0.9}
grid: {alpha: 0.02}
