# With a checkpoint at every step, its areas were right.
steps: 30
seeds: 2
checkpoints: 30
envs: [boyan]
learners: [td]
grid: {alpha: [0.1, 0.4]}
select: {by: area}
